---
# Operating systems: which one a host counts as, and how it manages packages and boots.
# `system` and `release` are what every other file tests, so a derivative needs a line here and nothing else.

- name: defaults
  set: {system: null, release: null, delivery: ssh, dkms: false, deb_arch: amd64, driver_version: null, toolkit_version: null,
        rdma_version: null, rdma_sha256: null, intent: null}
- name: arm64
  when: {arch: aarch64}
  set: {deb_arch: arm64}

- name: Debian and its derivatives
  when: {family: debian}
  set: {packages: apt, boot: grub.d, update_grub: [update-grub], initramfs: [update-initramfs, -u, -k, all],
        kernel_package: "linux-image-{kernel}"}
- {name: Debian 12, when: {os_like: debian, codename: bookworm}, set: {system: debian, release: "12"}}
- {name: Debian 13, when: {os_like: debian, codename: trixie}, set: {system: debian, release: "13"}}
- {name: Ubuntu 22.04, when: {os_like: ubuntu, codename: jammy}, set: {system: ubuntu, release: "22.04"}}
- {name: Ubuntu 24.04, when: {os_like: ubuntu, codename: noble}, set: {system: ubuntu, release: "24.04"}}
- {name: Ubuntu 26.04, when: {os_like: ubuntu, codename: resolute}, set: {system: ubuntu, release: "26.04"}}
- name: Debian by version
  when: {os: debian, os_major: ["12", "13"]}
  set: {system: debian, release: "{os_major}"}
- name: Ubuntu by version
  when: {os: ubuntu, os_version: ["22.04", "24.04", "26.04"]}
  set: {system: ubuntu, release: "{os_version}"}
- {name: bookworm, when: {system: debian, release: "12"}, set: {codename: bookworm}}
- {name: jammy, when: {system: ubuntu, release: "22.04"}, set: {codename: jammy}}
- {name: noble, when: {system: ubuntu, release: "24.04"}, set: {codename: noble}}

- name: RPM systems
  when: {family: [redhat, suse, azurelinux]}
  set: {packages: dnf, boot: grubby, update_grub: [grub2-mkconfig, -o, /boot/grub2/grub.cfg],
        initramfs: [dracut, -f, --regenerate-all], kernel_package: kernel}
- name: RHEL and its derivatives
  when: {os_like: [rhel, ol], os_major: ["8", "9", "10"]}
  set: {system: el, release: "{os_major}"}
- {name: Amazon Linux 2023, when: {os: amzn, os_version: "2023*"}, set: {system: amzn, release: "2023"}}
- {name: Amazon's 6.12 kernel, when: {system: amzn, kernel: "6.12.*"}, set: {kernel_package: kernel6.12}}
- {name: Amazon's 6.18 kernel, when: {system: amzn, kernel: "6.18.*"}, set: {kernel_package: kernel6.18}}
- name: SLES 15 and Leap
  when: {family: suse, os_major: "15"}
  set: {system: sles, release: "15", packages: zypper, boot: defaults, kernel_package: kernel-default}
- {name: RHEL's kernel with 64k pages, when: {system: el, kernel: "*+64k"}, set: {kernel_package: kernel-64k}}
- {name: SUSE's kernel with 64k pages, when: {system: sles, kernel: "*-64kb"}, set: {kernel_package: kernel-64kb}}
- {name: SUSE's kernel for Azure, when: {system: sles, kernel: "*-azure"}, set: {kernel_package: kernel-azure}}
- name: Azure Linux 3
  when: {os: azurelinux, os_major: "3"}
  set: {system: azurelinux, release: "3", boot: grub.d}

- name: read-only systems
  when: {immutable: true}
  set: {system: immutable, release: "{os_version}", delivery: nodewright, packages: null, boot: null}
- name: read-only systems take the cluster path
  when: {immutable: true}
  note: >-
    {os} is an immutable system, so it gets no package. Its driver and toolkit come from the image or an operator and
    its tuning from Nodewright: add its cluster to accel_clusters.
- name: no host driver on a read-only system
  component: driver
  when: {immutable: true, driver_owner: host}
  refuse: "{os} is an immutable system and can't take packages. Set accel_driver_owner to auto, operator or image."
- name: no host toolkit on a read-only system
  component: runtime
  when: {immutable: true, toolkit_owner: host}
  refuse: "{os} is an immutable system and can't take packages. Set accel_toolkit_owner to auto, operator or image."
- name: no host RDMA stack on a read-only system
  component: rdma
  when: {immutable: true, rdma_owner: host}
  refuse: "{os} is an immutable system and can't take packages. Set accel_rdma_owner to auto, operator or image."

- name: unsupported system
  when: {system: null}
  unless: [{driver_owner: image, tuning: false}, {driver_owner: image, tuning: null, intent: null}, {delivery: nodewright}]
  refuse: >-
    {os} {os_version} is not supported. Use Ubuntu 22.04, 24.04 or 26.04, Debian 12 or 13, RHEL, Rocky, Alma or Oracle
    Linux 8 to 10, Amazon Linux 2023, SLES 15 or Azure Linux 3, or take this host out of accel_nodes.
- name: unsupported processor
  unless: {arch: [x86_64, aarch64]}
  refuse: The vendors have no packages for {arch}. Use x86_64 or arm64, or take this host out of accel_nodes.

- name: another kernel
  component: kernel
  when: {new_kernel: true}
  resources:
    kernel: {type: kernel, release: "{new_kernel}", package: "{kernel_package}"}
    kernel_image: {type: packages, early: true, permanent: true, packages: {"{kernel_package}": true},
                   remedy: Name a kernel that the distribution offers.}
- name: another kernel, by RPM version
  component: kernel
  when: {new_kernel: true, packages: [dnf, zypper]}
  resources:
    kernel_image: {version: "{kernel_version}"}
- name: no kernel on a read-only system
  component: kernel
  when: {new_kernel: true, immutable: true}
  refuse: "{os} is an immutable system, and its kernel comes with its image. Leave it out of the kernel playbook."
