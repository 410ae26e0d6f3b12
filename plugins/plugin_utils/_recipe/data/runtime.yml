---
# Container engines and NVIDIA's toolkit. The other vendors' runtimes are with their drivers.

- {name: an added runtime, set: {default_runtime: false}}
- {name: the GPU operator needs a host's runtime to be the default, when: {kubelet: true}, set: {default_runtime: true}}
- {name: the engine's package, when: {install_engine: true}, set: {engine_package: "{install_engine}"}}
- {name: Docker's name in Debian, when: {install_engine: docker, packages: apt}, set: {engine_package: docker.io}}

- name: a host toolkit over an operator's driver
  component: runtime
  when: {vendor: nvidia, toolkit_owner: host, driver_owner: operator}
  refuse: The host's toolkit can't see a driver that the operator runs in a container. Give both the same owner.
- name: the operator can't take over a foreign toolkit
  component: runtime
  when: {vendor: nvidia, toolkit_owner: operator, foreign_toolkit: true, immutable: false}
  refuse: >-
    accel_toolkit_owner is operator, but this host has a container toolkit that accel.fleet did not install. A toolkit has
    one owner: remove it from the host, or set accel_toolkit_owner to host or image.
- name: no engine
  component: runtime
  when: {toolkit_owner: host, engine: false, install_engine: false}
  note: No container engine was found, so none was configured. accel_install_engine installs the distribution's.
- name: the distribution's engine
  component: runtime
  when: {toolkit_owner: host, engine: false, install_engine: true}
  resources:
    engine_package:
      type: packages
      permanent: true
      packages: {"{engine_package}": true}
      remedy: Set accel_install_engine to an engine that the distribution packages, or install one yourself.

- name: NVIDIA's toolkit
  component: runtime
  when: {vendor: nvidia, toolkit_owner: host}
  resources:
    nvidia_toolkit:
      type: repository
      url: https://nvidia.github.io/libnvidia-container/stable/deb/{deb_arch}
      keys: [https://nvidia.github.io/libnvidia-container/gpgkey]
    toolkit:
      type: packages
      packages: {nvidia-container-toolkit: true, nvidia-container-toolkit-base: true, libnvidia-container-tools: true,
                 libnvidia-container1: true}
      version: "{toolkit_version}"
      family: [nvidia-container-toolkit*, libnvidia-container*]
      hold: true
      remedy: Set accel_toolkit_version to one of those, or check the repository or mirror.
    cdi:
      type: cdi
      path: /var/run/cdi/nvidia.yaml
      module: nvidia
      kind: nvidia.com/gpu
      generate: [nvidia-ctk, cdi, generate, --output=/var/run/cdi/nvidia.yaml]
      list: [nvidia-ctk, cdi, list]
      # Under the GPU Operator, pods get their GPUs through a specification that the device plugin writes.
      of_plugin: /var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json
    toolkit_settings:
      type: probe
      probe: toolkit
      path: /etc/nvidia-container-runtime/config.toml
      engine: "{engine}"
      unit: "{engine_unit}"
      version: "{expected_toolkit}"
- name: NVIDIA's toolkit, whose RPMs are signed through their index
  component: runtime
  when: {vendor: nvidia, toolkit_owner: host, packages: [dnf, zypper]}
  resources:
    nvidia_toolkit:
      url: https://nvidia.github.io/libnvidia-container/stable/rpm/{arch}
      options: {gpgcheck: 0, repo_gpgcheck: 1}
- name: before 1.18 nothing writes the CDI specification at boot
  component: runtime
  when: {vendor: nvidia, toolkit_owner: host, expected_toolkit: {max: "1.17"}}
  resources:
    cdi: {path: /etc/cdi/nvidia.yaml, generate: [nvidia-ctk, cdi, generate, --output=/etc/cdi/nvidia.yaml]}
- name: the engine's entry
  component: runtime
  when: {vendor: nvidia, toolkit_owner: host, engine: true}
  resources:
    engine: {type: engine, name: nvidia, binary: /usr/bin/nvidia-container-runtime, default: "{default_runtime}", cdi: true}
