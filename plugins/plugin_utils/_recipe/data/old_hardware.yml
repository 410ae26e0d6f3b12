---
# Hardware that a stack has dropped, and hardware that the host shares with guests: refusals and notes.
# A stack that is already installed is never refused for it, since its host may well be at work.

- name: no current driver for Kepler and older
  component: driver
  when: {nvidia_packages: true, series: up-to-kepler}
  refuse: >-
    A {old_accelerator} is a Kepler GPU or older. Its last driver is branch 470 or an earlier one, which have left the
    repositories. Install that yourself and set accel_driver_owner to image, or take this host out of accel_nodes.
- name: nor has the operator one
  component: driver
  when: {driver_owner: operator, series: up-to-kepler}
  note: A {old_accelerator} is a Kepler GPU or older, which none of the GPU Operator's known drivers can drive.
- name: Goya and Greco
  component: driver
  when: {gaudi_packages: true, series: before-gaudi, found_driver: false}
  refuse: >-
    A {old_accelerator} is a Goya or a Greco, and Intel's software is for Gaudi. Install a driver yourself and set
    accel_driver_owner to image, or take this host out of accel_nodes.
- name: Goya and Greco under a driver
  component: driver
  when: {series: before-gaudi, found_driver: true}
  note: A {old_accelerator} is a Goya or a Greco, and Intel's software is for Gaudi. The installed driver is kept.
- {name: the last release for the first Gaudi, when: {models: gaudi, driver_owner: host}, set: {driver_version: "1.21"}}
- name: a later release on the first Gaudi
  component: driver
  when: {models: gaudi, driver_version: {min: "1.22"}}
  note: Intel's releases from 1.22 on no longer support the first Gaudi. Set accel_gaudi_version, or the operator's, to 1.21.
- name: what ROCm has dropped
  component: driver
  when: {series: [before-vega, vega]}
  note: A {old_accelerator} is an MI50 or older. amdgpu drives it, but current ROCm releases do not support it.

- name: an NVLink board that is shared with guests
  component: driver
  when: {shared_board: true, fabric_manager: true}
  note: >-
    Guests have part of this NVLink board. Fabric Manager must then run in a mode for virtual machines (FABRIC_MODE in
    fabricmanager.cfg), and its partitions are the site's to activate.
- name: an NVLink board whose switches the guests have
  component: driver
  when: {shared_board: true, fabric_manager: false}
  note: Guests have this board's NVLink switches, so the host gets no Fabric Manager and its own GPUs have no fabric.
- name: the operator takes GPUs back from guests
  component: driver
  when: {vendor: nvidia, guests: true, driver_owner: operator}
  note: >-
    The GPU Operator unbinds every GPU from vfio-pci when it loads its driver. To keep some for guests, set
    accel_driver_owner to host.
- name: guests need ACS
  component: rdma
  when: {guests: true, disable_acs: true, bare_metal: true}
  note: accel_disable_acs also ends the isolation between the guests' devices and the host's.

- {name: a vendor's RDMA stack, when: {rdma_owner: host, rdma_stack: [doca, mlnx-ofed]}, set: {ofed: true}}
- name: MLNX_OFED 5.1 dropped mlx4 and Connect-IB, and DOCA never had them
  when: {ofed: true, nic_models: [infinihost, connectx-2, connectx-3, connect-ib]}
  unless: {rdma_stack: mlnx-ofed, rdma_version: {max: "5.0"}}
  set: {unserved_nics: "ConnectX-3, Connect-IB and older cards"}
- name: DOCA 2.9 is the last for ConnectX-4
  when: {ofed: true, rdma_stack: doca, rdma_version: {min: "2.10"}, nic_models: connectx-4}
  set: {unserved_nics: ConnectX-4 cards}
- name: and has no ConnectX-8
  when: {ofed: true, rdma_stack: doca, rdma_version: {max: "2.9"}, nic_models: [connectx-8, connectx-9, connectx-10]}
  set: {unserved_nics: ConnectX-8 and later cards}
- name: BlueField-3 needs DOCA
  when: {ofed: true, rdma_stack: mlnx-ofed, nic_models: [bluefield-3, bluefield-4, connectx-10]}
  set: {unserved_nics: "BlueField-3, ConnectX-10 and later cards"}
- {name: EFA needs its own stack, when: {ofed: true, nics: amazon}, set: {unserved_nics: EFA devices}}
- name: a stack that does not serve the cards
  component: rdma
  when: {unserved_nics: true, rdma_is_installed: false}
  refuse: >-
    {rdma_stack} {rdma_version} does not support this host's {unserved_nics}. Leave accel_rdma_stack and
    accel_rdma_version unset, or set accel_rdma_stack to inbox.
- name: an installed stack that does not serve the cards
  component: rdma
  when: {unserved_nics: true, rdma_is_installed: true}
  note: >-
    The installed {rdma_stack} {rdma_version} does not support this host's {unserved_nics}. It is kept;
    accel_rdma_stack: inbox would serve them.
- name: the operator's driver is DOCA
  component: rdma
  when: {rdma_owner: operator, nic_models: [infinihost, connectx-2, connectx-3, connect-ib, connectx-4]}
  note: >-
    The Network Operator's driver is DOCA-OFED, which no longer supports ConnectX-4, ConnectX-3 or Connect-IB cards.
    Set accel_rdma_owner to host.
- name: OFED replaces the RDMA core under other vendors' NICs
  component: rdma
  when: {other_nics: true, nics: mellanox}
  unless: [{ofed: false, rdma_owner: [host, image]}]
  note: >-
    NVIDIA's RDMA stack replaces the kernel's RDMA core, so the NICs from {other_nics} lose their RDMA devices under it.
    To keep them, set accel_rdma_stack to inbox and accel_rdma_owner to host.
