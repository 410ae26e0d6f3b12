---
# RDMA stacks, locked memory and ACS. All of it goes in before the GPU driver.

- {name: no NIC, set: {rdma_stack: none}}
- {name: other vendors' NICs have their drivers, when: {other_nics: true}, set: {rdma_stack: inbox}}
- {name: the kernel's own drivers, when: {nics: mellanox}, set: {rdma_stack: inbox}}
- {name: DOCA for Ubuntu, when: {system: ubuntu, release: ["22.04", "24.04"]}, set: {doca_os: "ubuntu{release}"}}
- {name: DOCA for RHEL, when: {system: el, arch: x86_64}, set: {doca_os: "rhel{release}"}}
- name: DOCA where it is known to exist, unless the kernel's own drivers are already at work
  when: {nics: mellanox, physical_nics: true, doca_os: true, unsigned_refused: false, rdma_owner: host}
  unless: [foreign_driver: true, driver_owner: [operator, image], rdma_mounts: true, other_nics_at_work: true,
           nic_models: [infinihost, connectx-2, connectx-3, connect-ib, connectx-4]]
  set: {rdma_stack: doca}
- {name: EFA, when: {nics: amazon}, set: {rdma_stack: efa}}
- {name: DOCA's long-term release, when: {rdma_stack: doca}, set: {rdma_version: 3.2.3, doca_arch: x86_64}}
- {name: DOCA's key, set: {doca_key: "https://linux.mellanox.com/public/repo/doca/public_keys/nvidia-doca-debian-gpg-public-key.gpg"}}
- name: DOCA's key for RPMs
  when: {packages: dnf}
  set: {doca_key: "https://linux.mellanox.com/public/repo/doca/public_keys/nvidia-doca-rpm-gpg-public-key.asc"}
- {name: DOCA on arm64, when: {arch: aarch64}, set: {doca_arch: arm64-sbsa}}
- {name: DOCA before 3.2, when: {system: el, rdma_stack: doca, rdma_version: {max: "3.1"}}, set: {doca_os: "rhel{os_version}"}}
- {name: MLNX_OFED's last line, when: {rdma_stack: mlnx-ofed}, set: {rdma_version: 24.10-3.2.5.0, ofed_os: null}}
- {name: MLNX_OFED for Ubuntu, when: {system: ubuntu, release: ["22.04", "24.04"]}, set: {ofed_os: "ubuntu{release}"}}
- {name: MLNX_OFED for RHEL, when: {system: el, release: ["8", "9"]}, set: {ofed_os: "rhel{os_version}"}}
- {name: EFA's installer, when: {rdma_stack: efa}, set: {rdma_version: 1.47.0, aws_ofi: true}}
- {name: EFA on kernel 6.17, when: {rdma_stack: efa, kernel: {min: "6.17"}}, set: {rdma_version: 1.48.0}}
- {name: EFA on kernel 7, when: {rdma_stack: efa, kernel: {min: "7"}}, set: {rdma_version: 1.51.0}}
- name: the stack is built on the host
  when: {rdma_owner: host, rdma_stack: [doca, mlnx-ofed, efa]}
  set: {rdma_dkms: true}

- name: DOCA is not confirmed here
  component: rdma
  when: {rdma_owner: host, rdma_stack: doca, doca_os: false}
  refuse: No DOCA repository is confirmed for {os} {os_version} on {arch}. Set accel_rdma_stack to inbox.
- name: MLNX_OFED is not confirmed here
  component: rdma
  when: {rdma_owner: host, rdma_stack: mlnx-ofed, ofed_os: false}
  refuse: No MLNX_OFED download is confirmed for {os} {os_version}. Set accel_rdma_stack to doca or inbox.
- name: MLNX_OFED is too old for the card
  component: rdma
  when: {rdma_owner: host, rdma_stack: mlnx-ofed, nic_models: [connectx-8, connectx-9]}
  refuse: MLNX_OFED ended before ConnectX-8. Set accel_rdma_stack to doca or inbox.
- name: another vendor stack is in the way
  component: rdma
  when: {rdma_owner: host, foreign_rdma: true, found_rdma: [doca, mlnx-ofed, efa]}
  unless: [{found_rdma: doca, rdma_stack: doca}, {found_rdma: mlnx-ofed, rdma_stack: mlnx-ofed}, {found_rdma: efa, rdma_stack: efa},
           {rdma_stack: none}]
  refuse: >-
    This host has {found_rdma}, which accel.fleet did not install, and accel_rdma_stack asks for {rdma_stack}. Remove it
    with its vendor's uninstaller, or leave accel_rdma_stack unset to keep it.
- name: unsigned modules
  component: rdma
  when: {rdma_dkms: true, unsigned_refused: true}
  refuse: >-
    This host enforces module signatures (Secure Boot) and no DKMS key is enrolled, so {rdma_stack} would not load. Enrol
    the key with mokutil, or set accel_rdma_stack to inbox.
- name: the operator reloads the NIC driver
  component: rdma
  when: {rdma_owner: operator, management_drivers: mlx5_core, rdma_over_management_link: false, immutable: false}
  refuse: >-
    This host's default route or SSH path runs over mlx5_core, and the operator's driver container reloads that module.
    Set accel_rdma_owner to host, which changes it only by a reboot, or accept the risk with accel_rdma_over_management_link.

- name: storage on the stack that goes
  component: rdma
  when: {rdma_dkms: true, rdma_mounts: true, found_rdma_version: false}
  note: "{rdma_mounts} is mounted over RDMA. Its client must be built for {rdma_stack}, or it is gone after the reboot."

- name: storage modules in the operator's way
  component: rdma
  when: {rdma_owner: operator, rdma_storage_modules: true}
  note: >-
    The operator's driver can't load while {rdma_storage_modules} holds the RDMA core. Set
    network_operator_unload_storage_modules, or accel_rdma_owner to host.
- name: mounts in the operator's way
  component: rdma
  when: {rdma_owner: operator, rdma_mounts: true}
  note: "{rdma_mounts} is mounted over RDMA, and is cut off when the operator's driver loads."

- name: DOCA-OFED
  component: rdma
  when: {rdma_owner: host, rdma_stack: doca}
  resources:
    doca:
      type: repository
      url: https://linux.mellanox.com/public/repo/doca/{rdma_version}/{doca_os}/{doca_arch}/
      suite: ./
      keys: ["{doca_key}"]
    rdma:
      type: packages
      packages: {doca-ofed: true}
      edition: "{rdma_version}"
      found: "{found_rdma_version}"
      family: [doca-*]
      replaces: [mlnx-*, "*ibverbs*", "*rdma*", libib*, infiniband-diags*, perftest, "*opensm*", ucx*, openmpi*, "*mft*", ofed-scripts,
                 iser-dkms, isert-dkms, srp-dkms]
      modules: [mlx5_core]
      rebuilds: [nvidia, habanalabs, amdgpu]
      hold: true
      early: true
      remedy: Check accel_rdma_version.
    mlx5_core: {type: kernel_module, name: mlx5_core, built: true, replaces_in_tree: true, load: false}
    # Starting it reloads the NIC driver, perhaps under the management link, so only a boot ever does.
    openibd: {type: service, name: openibd.service, start: false}
- name: DOCA's RPMs
  component: rdma
  when: {rdma_owner: host, rdma_stack: doca, packages: dnf}
  resources:
    doca:
      options: {priority: 10}
- name: a copy of an earlier DOCA may be from before the key was rotated
  component: rdma
  when: {rdma_owner: host, rdma_stack: doca}
  unless: {rdma_version: {min: 3.2.3}}
  resources:
    doca: {keys: ["https://linux.mellanox.com/public/repo/doca/GPG-KEY-Mellanox.pub", "{doca_key}"]}
- name: no archive to check
  component: rdma
  when: {rdma_owner: host, rdma_stack: [doca, inbox], rdma_sha256: true}
  note: accel_rdma_sha256 is not used, since the {rdma_stack} stack comes as signed packages and has no archive.

- name: MLNX_OFED
  component: rdma
  when: {rdma_owner: host, rdma_stack: mlnx-ofed}
  resources:
    rdma:
      type: installer
      version: "{rdma_version}"
      found: "{found_rdma_version}"
      file: MLNX_OFED_LINUX-{rdma_version}-{ofed_os}-{arch}.tgz
      url: https://content.mellanox.com/ofed/MLNX_OFED-{rdma_version}/MLNX_OFED_LINUX-{rdma_version}-{ofed_os}-{arch}.tgz
      sha256: "{rdma_sha256}"
      program: mlnxofedinstall
      arguments: [--add-kernel-support, --without-fw-update, --force]
      creates: /usr/bin/ofed_info
      uninstall: [/usr/sbin/ofed_uninstall.sh, --force]
      modules: [mlx5_core]
      rebuilds: [nvidia, habanalabs, amdgpu]
      early: true
    mlx5_core: {type: kernel_module, name: mlx5_core, built: true, replaces_in_tree: true, load: false}
    openibd: {type: service, name: openibd.service, start: false}

- name: EFA
  component: rdma
  when: {rdma_owner: host, rdma_stack: efa}
  resources:
    rdma:
      type: installer
      version: "{rdma_version}"
      found: "{found_rdma_version}"
      file: aws-efa-installer-{rdma_version}.tar.gz
      url: https://efa-installer.amazonaws.com/aws-efa-installer-{rdma_version}.tar.gz
      signing_key: https://efa-installer.amazonaws.com/aws-efa-installer.key
      sha256: "{rdma_sha256}"
      program: efa_installer.sh
      arguments: [-y]
      creates: /opt/amazon/efa
      modules: [efa]
      early: true
    efa: {type: kernel_module, name: efa}
- name: AWS OFI for NCCL
  component: rdma
  when: {rdma_owner: host, rdma_stack: efa, aws_ofi: true}
  resources:
    ofi_path: {type: file, path: /etc/profile.d/ofi-aws.sh, content: "export PATH=\"$PATH:/opt/amazon/ofi-nccl/bin\"\n"}
    ofi_libraries: {type: file, path: /etc/ld.so.conf.d/000_ofi_aws.conf, content: "/opt/amazon/ofi-nccl/lib\n", run: [ldconfig]}

- name: inbox
  component: rdma
  when: {rdma_owner: host, rdma_stack: inbox}
  resources:
    rdma: {type: packages, early: true, packages: {rdma-core: true, infiniband-diags: true}}
- name: inbox, Debian's names
  component: rdma
  when: {rdma_owner: host, rdma_stack: inbox, packages: apt}
  resources:
    rdma: {packages: {ibverbs-providers: true, ibverbs-utils: true, rdmacm-utils: true, perftest: true}}
- name: inbox, RPM names
  component: rdma
  when: {rdma_owner: host, rdma_stack: inbox, packages: [dnf, zypper]}
  resources:
    rdma: {packages: {libibverbs: true, libibverbs-utils: true, librdmacm-utils: true}}
- name: the verbs that containers use
  component: rdma
  when: {rdma_owner: host, rdma_stack: [doca, mlnx-ofed, inbox]}
  resources:
    ib_umad: {type: kernel_module, name: ib_umad}
    rdma_ucm: {type: kernel_module, name: rdma_ucm}

- name: RDMA locks memory
  when: {rdma_owner: [host, operator], immutable: false}
  unless: {rdma_stack: none}
  set: {memlock: true}
- name: so it does on other vendors' NICs, whose stack has no owner here
  when: {other_nics: true, rdma_owner: none, immutable: false}
  unless: [rdma_stack: none, asked_rdma_owner: image, driver_owner: image]
  set: {memlock: true}
- name: other vendors' NICs
  component: rdma
  when: {other_nics: true, rdma_owner: none}
  note: >-
    The NICs from {other_nics} have RDMA devices. Their driver and libraries are the site's: none is installed for
    them, and GPUDirect is not set up.
- name: locked memory for logins
  component: rdma
  when: {memlock: true}
  resources:
    login_memlock:
      type: file
      path: /etc/security/limits.d/zz-accel-fleet-memlock.conf
      content: "* - memlock unlimited\nroot - memlock unlimited\n"
# limits.d binds logins only. Containers inherit from the unit that starts them.
- name: locked memory for containers
  component: rdma
  when: {memlock: true, engine_unit: true}
  resources:
    memlock: {type: limit, unit: "{engine_unit}", limit: MEMLOCK, value: infinity}
- name: Docker's containers are containerd's children
  component: rdma
  when: {memlock: true, engine: docker}
  resources:
    containerd_memlock: {type: limit, unit: containerd.service, limit: MEMLOCK, value: infinity}
# Such a NIC may be no more than the board's Ethernet, and is no reason to drain a host that works.
- name: the limit for other vendors' NICs can wait
  component: rdma
  when: {memlock: true, rdma_owner: none, engine_unit: true}
  resources:
    memlock: {defer: true}
- name: under Docker too
  component: rdma
  when: {memlock: true, rdma_owner: none, engine: docker}
  resources:
    containerd_memlock: {defer: true}

- name: ACS is on
  component: rdma
  when: {acs: "on", bare_metal: true, disable_acs: false}
  note: >-
    PCIe ACS redirects peer traffic on {acs_bridges}, which slows GPUDirect. accel_disable_acs turns it off, at the cost
    of isolation between devices.
- name: virtual machines need ACS
  component: rdma
  when: {disable_acs: true, bare_metal: false}
  note: accel_disable_acs is for bare metal only; a virtual machine needs ACS, so it stays on.
- name: ACS off at every boot
  component: rdma
  when: {disable_acs: true, bare_metal: true, bridges: true, immutable: false}
  unless: {nics: false, other_fabric: false}
  resources:
    setpci: {type: packages, packages: {pciutils: true}}
    acs_unit:
      type: file
      path: /etc/systemd/system/accel-fleet-acs.service
      reboot: true
      content: |
        [Unit]
        Description=Turn PCIe ACS off on the paths between accelerators and NICs
        Before=containerd.service crio.service docker.service kubelet.service slurmd.service

        [Service]
        Type=oneshot
        RemainAfterExit=yes
        # A bridge without ACS makes setpci fail, and that is fine.
        ExecStart=/bin/sh -c 'for bridge in {bridges}; do setpci -s $$bridge ECAP_ACS+0x6.w=0000 || true; done'

        [Install]
        WantedBy=multi-user.target
    acs: {type: service, name: accel-fleet-acs.service, start: false}
- name: ACS above other vendors' NICs can wait
  component: rdma
  when: {disable_acs: true, bare_metal: true, bridges: true, immutable: false, other_fabric: true}
  resources:
    acs_unit: {defer: true}
- name: ACS is still on
  component: rdma
  when: {disable_acs: true, bare_metal: true, acs: "on", immutable: false}
  unless: {nics: false, other_fabric: false}
  resources:
    acs_off:
      type: probe
      probe: observed
      once: /etc/systemd/system/accel-fleet-acs.service
      problem: ACS is still on for {acs_bridges}. See the journal of accel-fleet-acs.service, or turn it off in the firmware
