---
# The choices of driver that follow from the accelerators. The models are in module_utils/_hardware/models.py.

- name: NVIDIA
  when: {vendor: nvidia}
  set: {branch: "580", driver_source: vendor, driver_build: dkms, driver_module: open, fabric_manager: false}
- name: before Turing
  when: {series: [up-to-kepler, maxwell-to-volta]}
  set: {needs_proprietary: true, driver_module: proprietary}
# A GPU of no known series, as on a Node, is most likely newer than the tables are.
- {name: Blackwell and later, when: {vendor: nvidia, series: [from-blackwell, unknown]}, set: {needs_open: true}}
- {name: Grace Hopper, when: {open_only_model: true}, set: {needs_open: true}}

- {name: NVSwitch boards, when: {vendor: nvidia, nvswitches: true, vgpu: false}, set: {fabric_manager: true}}
- name: NVLink 5 boards, found by their management NICs
  when: {vendor: nvidia, nvlink_management_nics: true, vgpu: false}
  set: {fabric_manager: true, nvlsm: true}
- name: rack-scale NVLink
  when: {rack_scale: true}
  set: {imex: true, fabric_manager: false, nvlsm: false}

- name: systems whose NVIDIA repository starts after 580
  when: {vendor: nvidia, system: [debian, ubuntu], release: ["13", "26.04"]}
  set: {branch: "595"}
- name: Ubuntu 26.04's archive still has 580
  when: {needs_proprietary: true, system: ubuntu, release: "26.04"}
  set: {driver_source: distribution}
- name: signed modules under Secure Boot
  when: {vendor: nvidia, unsigned_refused: true, system: [ubuntu, sles]}
  set: {driver_build: precompiled}
- name: Ubuntu's signed modules are in its archive
  when: {vendor: nvidia, system: ubuntu, driver_build: precompiled}
  set: {driver_source: distribution}
- name: Azure Linux ships signed modules
  when: {vendor: nvidia, system: azurelinux}
  set: {driver_source: distribution, driver_build: precompiled}
- {name: Ubuntu's archive, when: {system: ubuntu, driver_source: distribution}, set: {branch: "580"}}
- {name: Debian 12's own driver, when: {system: debian, release: "12", driver_source: distribution}, set: {branch: "535"}}
- {name: Debian 13's own driver, when: {system: debian, release: "13", driver_source: distribution}, set: {branch: "550"}}
- name: 535's open module is confirmed for Ubuntu alone
  when: {vendor: nvidia, branch: "535", driver_source: vendor}
  unless: [{system: ubuntu}, {needs_open: true}]
  set: {driver_module: proprietary}
- {name: the branch's newest version, when: {vendor: nvidia}, set: {driver_version: "{branch}"}}

- {name: Gaudi, when: {vendor: intel}, set: {driver_version: 1.23.0-695, driver_build: dkms}}
- {name: Instinct, when: {vendor: amd}, set: {driver_version: 30.10.1, driver_build: dkms}}
- {name: the driver is built on the host, when: {driver_owner: host, driver_build: dkms}, set: {dkms: true}}

- name: a shared version that is not for this host
  component: driver
  when: {unused_version: true}
  note: >-
    accel_driver_version is {unused_version}, which is not used on this host: its driver's version is set by
    {version_variable}.
- name: a version for a driver that is the image's
  component: driver
  when: {asked_version: true, driver_owner: image, driver_is_as_asked: false}
  note: Driver {asked_version} was asked for and is not installed, since the driver is the image's. See accel_driver_owner.
- name: a version for a vGPU guest
  component: driver
  when: {asked_version: true, driver_owner: host, vgpu: true, driver_is_as_asked: false}
  note: accel_driver_version is not used on a vGPU guest, whose driver is the file in accel_vgpu_driver.
- name: a version for AMD's operator
  component: driver
  when: {asked_version: true, driver_owner: operator, vendor: amd}
  note: Driver {asked_version} was asked for, but this host's is the operator's. amd_operator_driver_version sets that.
- name: a version for Gaudi's operator
  component: driver
  when: {asked_version: true, driver_owner: operator, vendor: intel}
  note: Driver {asked_version} was asked for, but this host's is the operator's. gaudi_operator_version sets that.

- name: unsigned modules
  component: driver
  when: {dkms: true, unsigned_refused: true}
  refuse: >-
    This host enforces module signatures (Secure Boot) and no DKMS key is enrolled, so the driver would build and never
    load. Enrol the key with mokutil, or use signed modules where the system has them (accel_driver_build: precompiled).
- name: the operator can't take over a foreign driver
  component: driver
  when: {driver_owner: operator, foreign_driver: true}
  refuse: >-
    accel_driver_owner is operator, but this host has driver {found_driver}, which accel.fleet did not install. A driver
    has one owner: remove it from the host, or set accel_driver_owner to host or image.
- name: Oracle's own kernel
  component: driver
  when: {dkms: true, kernel: "*uek*"}
  refuse: The vendors' modules are not confirmed for Oracle's UEK. Boot the Red Hat compatible kernel, and run again.
