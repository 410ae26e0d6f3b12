---
# AMD Instinct. The version is the driver's own, as in the repository's address: 30.10.1 goes with ROCm 7.0.1.

- {name: on the host, when: {vendor: amd, driver_owner: host}, set: {amd_packages: true}}
- {name: its toolkit, when: {vendor: amd, toolkit_owner: host}, set: {amd_runtime: true}}
- {name: Ubuntu, when: {system: ubuntu, release: ["22.04", "24.04"]}, set: {amd_path: ubuntu, amd_suite: "{codename} main"}}
- {name: Debian 12, when: {system: debian, release: "12"}, set: {amd_path: ubuntu, amd_suite: jammy main}}
- {name: RHEL 8 and 9, when: {system: el, os_version: ["8.10", "9.4", "9.6"]}, set: {amd_path: "el/{os_version}/main/x86_64/", amd_suite: null}}
- {name: RHEL 10, when: {system: el, release: "10"}, set: {amd_path: el/10/main/x86_64/, amd_suite: null}}
- {name: SLES, when: {system: sles, os_version: "15.7"}, set: {amd_path: sle/15.7/main/x86_64/, amd_suite: null}}
- {name: toolkit for apt, when: {packages: apt, amd_path: true}, set: {amd_toolkit_path: apt/, amd_programs: /usr/local/bin}}
- {name: toolkit for RHEL 9, when: {system: el, release: "9", amd_path: true}, set: {amd_toolkit_path: el9/main/, amd_programs: /usr/bin}}

- name: unsupported system
  component: driver
  when: {amd_packages: true}
  unless: {amd_path: true, arch: x86_64}
  refuse: >-
    AMD's driver repository is confirmed only for Ubuntu 22.04 and 24.04, Debian 12, RHEL 8.10, 9.4, 9.6 and 10, and SLES
    15.7 on x86_64, not for {os} {os_version} on {arch}. Use one of those, or set accel_driver_owner to operator.
- name: a driver of unknown release
  component: driver
  when: {amd_packages: true, driver_version: unknown}
  refuse: amdgpu-dkms is installed, and no repository of this host says which release it is. Name it in accel_amd_version.

- name: driver
  component: driver
  when: {amd_packages: true}
  resources:
    amdgpu_repository:
      type: repository
      url: https://repo.radeon.com/amdgpu/{driver_version}/{amd_path}
      suite: "{amd_suite}"
      keys: [https://repo.radeon.com/rocm/rocm.gpg.key]
    driver:
      type: packages
      packages: {amdgpu-dkms: true}
      edition: "{driver_version}"
      found: "{found_driver}"
      family: [amdgpu-dkms*]
      replaces: [amdgpu-dkms-firmware]
      modules: [amdgpu]
      hold: true
      remedy: Check accel_amd_version.
    amdgpu: {type: kernel_module, name: amdgpu, built: true, replaces_in_tree: true}
- name: the kernel's own module is in the operator's way
  component: driver
  when: {vendor: amd, driver_owner: operator, immutable: false}
  resources:
    amdgpu: {type: kernel_module, name: amdgpu, blacklist: true}
- name: proof
  component: driver
  when: {vendor: amd, driver_owner: [host, image], immutable: false}
  resources:
    bound: {type: probe, probe: bound, driver: amdgpu, addresses: "{addresses}"}

- name: no toolkit here
  component: runtime
  when: {amd_runtime: true, amd_toolkit_path: false}
  note: AMD's container toolkit is not confirmed for {os} {os_version}, so it is left out. The device plugin does not need it.
- name: toolkit
  component: runtime
  when: {amd_runtime: true, amd_toolkit_path: true}
  resources:
    amd_toolkit:
      type: repository
      url: https://repo.radeon.com/amd-container-toolkit/{amd_toolkit_path}
      suite: "{amd_suite}"
      keys: [https://repo.radeon.com/rocm/rocm.gpg.key]
    toolkit:
      type: packages
      packages: {amd-container-toolkit: true}
      version: "{toolkit_version}"
      family: [amd-container-toolkit]
      preserves: [/etc/cdi/*, /etc/docker/daemon.json]
      hold: true
      remedy: Set accel_toolkit_version to one of those.
    cdi: {type: cdi, path: /etc/cdi/amd.json, module: amdgpu, generate: [amd-ctk, cdi, generate, --output=/etc/cdi/amd.json]}
- name: from 1.2 the toolkit's install script fails unless the module is loaded
  component: runtime
  when: {amd_runtime: true, amd_toolkit_path: true}
  unless: {toolkit_version: ["1.0", "1.0.*", "1.1", "1.1.*"]}
  resources:
    toolkit: {after_module: amdgpu}
- name: the engine's entry
  component: runtime
  when: {amd_runtime: true, amd_toolkit_path: true, engine: [docker, containerd]}
  resources:
    engine: {type: engine, name: amd, binary: "{amd_programs}/amd-container-runtime", default: false, cdi: true}
- name: the path that the first release registered on every system
  component: runtime
  when: {amd_runtime: true, amd_toolkit_path: true, engine: [docker, containerd], packages: apt}
  resources:
    engine: {former_binary: /usr/bin/amd-container-runtime}
