---
# For ansible-builder. The collection itself is not in the image: each job takes it from its project.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.19,<2.20
  ansible_runner:
    package_pip: ansible-runner
  galaxy: collections/requirements.yml
  python: requirements.txt
  system: bindep.txt
additional_build_files:
  - src: extensions/awx/install-helm.sh
    dest: helm
additional_build_steps:
  append_final:
    - ARG HELM_VERSION=v4.2.0
    - ARG HELM_SOURCE=https://get.helm.sh
    - COPY _build/helm/install-helm.sh /tmp/install-helm.sh
    - RUN sh /tmp/install-helm.sh "$HELM_SOURCE" "$HELM_VERSION" /usr/local/bin && rm /tmp/install-helm.sh
