---
# Intel Gaudi. One release, such as 1.23.0-695, drives the driver, the firmware and the container runtime.

- {name: on the host, when: {vendor: intel, driver_owner: host}, set: {gaudi_packages: true}}
- {name: its runtime, when: {vendor: intel, toolkit_owner: host}, set: {gaudi_runtime: true}}

- name: unsupported system
  when: {vendor: intel, immutable: false, components: [driver, runtime]}
  unless:
    - {system: ubuntu, release: ["22.04", "24.04"], arch: x86_64}
    - {system: el, os_version: ["9.4", "9.6"], arch: x86_64}
    - {driver_owner: [image, operator], toolkit_owner: [image, operator]}
  refuse: >-
    Intel's Gaudi repositories are confirmed only for Ubuntu 22.04 and 24.04 and RHEL 9.4 and 9.6 on x86_64, not for {os}
    {os_version} on {arch}. Use one of those, or set accel_driver_owner to operator.

- name: repository
  component: shared
  when: {vendor: intel, system: ubuntu, components: [driver, runtime]}
  unless: {gaudi_packages: false, gaudi_runtime: false}
  resources:
    habana:
      type: repository
      url: https://vault.habana.ai/artifactory/debian
      suite: "{codename} main"
      keys: [https://vault.habana.ai/artifactory/api/gpg/key/public]
- name: RPM repository
  component: shared
  when: {vendor: intel, system: el, components: [driver, runtime]}
  unless: {gaudi_packages: false, gaudi_runtime: false}
  resources:
    habana:
      type: repository
      url: https://vault.habana.ai/artifactory/rhel/9/{os_version}
      keys:
        - https://vault.habana.ai/artifactory/rhel/9/{os_version}/repodata/repomd.xml.key
        - https://vault.habana.ai/artifactory/gaudi-general/keyPairs/primary/public

- name: driver and firmware
  component: driver
  when: {gaudi_packages: true}
  resources:
    driver:
      type: packages
      packages: {habanalabs-dkms: true, habanalabs-firmware: true, habanalabs-firmware-tools: true, habanalabs-rdma-core: true,
                 habanalabs-thunk: true}
      version: "{driver_version}"
      family: [habanalabs, "habanalabs-[!c]*"]
      modules: [habanalabs]
      hold: true
      remedy: Set accel_gaudi_version to one of those.
- name: the RPM's name
  component: driver
  when: {gaudi_packages: true, system: el}
  resources:
    driver: {packages: {habanalabs-dkms: false, habanalabs: true}}
- name: from 1.21 the compatibility module goes first
  component: driver
  when: {gaudi_packages: true, driver_version: {min: "1.21"}}
  resources:
    habanalabs_compat: {type: kernel_module, name: habanalabs_compat}
- name: modules, in their order
  component: driver
  when: {gaudi_packages: true}
  resources:
    habanalabs: {type: kernel_module, name: habanalabs, built: true, replaces_in_tree: true}
    habanalabs_cn: {type: kernel_module, name: habanalabs_cn}
    habanalabs_en: {type: kernel_module, name: habanalabs_en}
- name: RDMA on Gaudi 2 and 3
  component: driver
  when: {gaudi_packages: true}
  unless: {model: gaudi}
  resources:
    habanalabs_ib: {type: kernel_module, name: habanalabs_ib}

# Intel's own script also hands out 192.168.100.x addresses. Addressing is the site's, so this only sets the links up.
- name: external ports
  component: driver
  when: {gaudi_packages: true, gaudi_external_ports: true}
  resources:
    ports_unit:
      type: file
      path: /etc/systemd/system/accel-fleet-gaudi-ports.service
      content: |
        [Unit]
        Description=Set the Gaudi cards' external ports up
        After=systemd-modules-load.service

        [Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=/bin/sh -ec 'cd /sys/class/net; for port in *; do if grep -qsx 0x1da3 "$$port/device/vendor"; then ip link set "$$port" up; fi; done'

        [Install]
        WantedBy=multi-user.target
    ports: {type: service, name: accel-fleet-gaudi-ports.service}

- name: proof
  component: driver
  when: {vendor: intel, driver_owner: [host, image], immutable: false}
  resources:
    bound: {type: probe, probe: bound, driver: habanalabs, addresses: "{addresses}"}
    cards:
      type: probe
      probe: attribute
      glob: /sys/class/accel/accel[0-9]*/device/status
      value: Operational
      count: "{count}"
      what: Gaudi cards are operational

- name: container runtime
  component: runtime
  when: {gaudi_runtime: true}
  resources:
    toolkit:
      type: packages
      packages: {habanalabs-container-runtime: true}
      version: "{driver_version}"
      family: [habanalabs-container-runtime]
      hold: true
      remedy: Set accel_gaudi_version to one of those.
- name: the engine's entry
  component: runtime
  when: {gaudi_runtime: true, engine: true}
  resources:
    engine:
      type: engine
      name: habana
      binary: /usr/bin/habana-container-runtime
      default: "{default_runtime}"
      cdi: false
      crio_name: habana-ai
      crio_monitor_env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
# By default the runtime gives every card's RDMA device to a container that asks for no card.
- name: the device plugin hands out the cards
  component: runtime
  when: {gaudi_runtime: true, kubelet: true}
  resources:
    habana_runtime:
      type: edit
      path: /etc/habana-container-runtime/config.toml
      lines: [mount_accelerators = false]
      tables: {habana-container-runtime: [visible_devices_all_as_default = false]}
      comment_out: '\s*"?(mount_accelerators|visible_devices_all_as_default)"?\s*='
      first: true
