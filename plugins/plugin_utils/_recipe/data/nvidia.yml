---
# The NVIDIA driver: refusals, modules, services and proofs. Package names are in nvidia_packages.yml.

- {name: packaged, when: {vendor: nvidia, driver_owner: host, vgpu: false}, set: {nvidia_packages: true}}
- {name: no GPUDirect, set: {gpudirect: none, dcgm: false}}
- {name: DCGM is in NVIDIA's repository, when: {nvidia_packages: true, driver_source: vendor}, set: {dcgm: true}}
- name: DMA-BUF
  when: {vendor: nvidia, vgpu: false, nics: true, driver_module: open, kernel: {min: "5.12"}}
  unless: {rdma_stack: none}
  set: {gpudirect: dmabuf}
- name: peer memory, where OFED offers it
  when: {nvidia_packages: true, rdma_owner: host, rdma_stack: [doca, mlnx-ofed]}
  set: {gpudirect: peermem}

- name: old and new GPUs together
  component: driver
  when: {driver_owner: host, needs_open: true, needs_proprietary: true}
  refuse: >-
    This host has GPUs that need the proprietary kernel module and GPUs that need the open one, and only one can be
    loaded. Take the {old_accelerator} or the {new_accelerator} out of the machine, or bind one kind to vfio-pci.
- name: open module on an old GPU
  component: driver
  when: {nvidia_packages: true, needs_proprietary: true, driver_module: open}
  refuse: The open kernel module does not drive a {old_accelerator}. Set accel_driver_module to proprietary.
- name: proprietary module on a new GPU
  component: driver
  when: {nvidia_packages: true, needs_open: true, driver_module: proprietary}
  unless: {model: unknown, series: unknown}
  refuse: A {new_accelerator} works only with the open kernel module. Set accel_driver_module to open.
- name: branch too new for the GPU
  component: driver
  when: {nvidia_packages: true, needs_proprietary: true, branch: {min: "581"}}
  refuse: >-
    580 is the last driver branch for a {old_accelerator}, and this host would get {branch}. Set accel_driver_version to 580, on a
    system whose repository carries it.
- name: branch too old
  component: driver
  when: {nvidia_packages: true, branch: {max: "534"}}
  refuse: Driver branch {branch} has left the repositories. Set accel_driver_version to 580, 595 or 620.
- name: branch too old for B200 and GB200
  component: driver
  when: {nvidia_packages: true, least_driver: "570"}
  unless: {driver_version: {min: 570.133.20}}
  refuse: A {model} needs driver 570.133.20 or later, not {driver_version}. Set accel_driver_version to 580.
- name: branch too old for RTX PRO 6000
  component: driver
  when: {nvidia_packages: true, least_driver: "575", branch: {max: "574"}}
  refuse: A {model} needs driver 575 or later, not {driver_version}. Set accel_driver_version to 580.
- name: branch too old for B300 and GB300
  component: driver
  when: {nvidia_packages: true, least_driver: "580", branch: {max: "579"}}
  refuse: A {model} needs driver 580 or later, not {driver_version}. Set accel_driver_version to 580.
- name: branch too old for any other Blackwell
  component: driver
  when: {nvidia_packages: true, series: from-blackwell, branch: {max: "569"}}
  refuse: A {new_accelerator} needs driver 570 or later, not {driver_version}. Set accel_driver_version to 580.
- name: the proprietary module ends at 610
  component: driver
  when: {nvidia_packages: true, driver_module: proprietary, branch: {min: "611"}}
  refuse: Branch {branch} has only the open kernel module. Set accel_driver_module to open.
- name: a runfile is in the way
  component: driver
  when: {nvidia_packages: true, found_source: runfile, replace_driver: false}
  refuse: >-
    Driver {found_driver} was installed from a runfile, and packages must not be mixed with it. Set accel_replace_driver: true
    to have nvidia-uninstall run on each drained host, or keep it with accel_driver_owner: image, which only verifies it.
- name: packages that we don't manage are in the way
  component: driver
  when: {nvidia_packages: true, found_source: other, found_module: true, replace_driver: false}
  refuse: >-
    This host has NVIDIA driver {found_driver} from packages that accel.fleet does not manage, such as Ubuntu's desktop
    ones, RPM Fusion's or a cloud's own. Set accel_replace_driver: true to have them replaced on each drained host, or keep
    them with accel_driver_owner: image, which only verifies them.
- name: a driver that nothing can remove is in the way
  component: driver
  when: {nvidia_packages: true, found_source: other, found_module: false}
  refuse: >-
    This host has NVIDIA driver {found_driver}, with no nvidia-uninstall and from no package that accel.fleet knows. Remove it
    from the drained host, or keep it with accel_driver_owner: image, which only verifies it.
- name: two sources must not be mixed
  component: driver
  when: {nvidia_packages: true, found_source: [vendor, distribution]}
  unless: [{found_source: vendor, driver_source: vendor}, {found_source: distribution, driver_source: distribution}]
  refuse: >-
    The installed driver is the {found_source}'s, and accel_driver_source asks for the {driver_source}'s; the two must not
    be mixed. Remove the installed one first (the uninstall playbook does, if it is ours), or leave the variable unset.
- name: peer memory needs OFED
  component: driver
  when: {nvidia_packages: true, gpudirect: peermem}
  unless: {rdma_stack: [doca, mlnx-ofed]}
  refuse: nvidia_peermem needs DOCA-OFED or MLNX_OFED. Set accel_rdma_stack to doca, or accel_gpudirect to dmabuf.
- name: DMA-BUF needs the open module
  component: driver
  when: {nvidia_packages: true, gpudirect: dmabuf}
  unless: {driver_module: open, kernel: {min: "5.12"}}
  refuse: DMA-BUF needs the open kernel module and Linux 5.12 or later. Set accel_gpudirect to peermem or none.
- name: GDS needs the open module
  component: driver
  when: {nvidia_packages: true, gds: true}
  unless: {driver_module: open, driver_source: vendor, driver_build: dkms}
  refuse: GPUDirect Storage needs NVIDIA's own DKMS packages with the open kernel module. Set accel_gds to false.
- name: DCGM needs NVIDIA's repository
  component: driver
  when: {nvidia_packages: true, dcgm: true, driver_source: distribution}
  refuse: DCGM is in NVIDIA's repository, which must not be mixed with the distribution's driver. Set accel_dcgm to false.

- name: nouveau
  component: driver
  when: {vendor: nvidia, driver_owner: [host, operator], immutable: false}
  resources:
    nouveau: {type: kernel_module, name: nouveau, blacklist: true}
    nova_core: {type: kernel_module, name: nova_core, blacklist: true}
- name: modules
  component: driver
  when: {vendor: nvidia, driver_owner: host}
  resources:
    nvidia: {type: kernel_module, name: nvidia, built: true, version_of: driver}
    nvidia_uvm: {type: kernel_module, name: nvidia_uvm}
- name: persistence
  component: driver
  when: {nvidia_packages: true}
  resources:
    # Ubuntu's unit starts the daemon with persistence mode off. The newer RPMs' unit runs it as a user of its own, and
    # only where device files exist; but at boot it may have to make them, which takes root.
    persistence_mode:
      type: file
      path: /etc/systemd/system/nvidia-persistenced.service.d/zz-accel-fleet.conf
      early: true
      restart: nvidia-persistenced.service
      content: |
        [Unit]
        StopWhenUnneeded=false
        ConditionPathExistsGlob=

        [Service]
        User=root
        Group=root
        ExecStart=
        ExecStart=/usr/bin/nvidia-persistenced --user root --persistence-mode --verbose
      supersedes:
        - |
          [Unit]
          StopWhenUnneeded=false

          [Service]
          ExecStart=
          ExecStart=/usr/bin/nvidia-persistenced --user root --persistence-mode --verbose
    persistenced: {type: service, name: nvidia-persistenced.service}
- name: the subnet manager of NVLink 5
  component: driver
  when: {nvidia_packages: true, nvlsm: true}
  resources:
    nvlink_umad: {type: kernel_module, name: ib_umad}
- name: Fabric Manager
  component: driver
  when: {nvidia_packages: true, fabric_manager: true}
  resources:
    fabric_manager: {type: service, name: nvidia-fabricmanager.service}
- name: IMEX
  component: driver
  when: {nvidia_packages: true, imex: true}
  resources:
    nvidia: {options: {NVreg_CreateImexChannel0: 1}}
- name: IMEX between hosts
  component: driver
  when: {nvidia_packages: true, imex: true, imex_peers: true}
  resources:
    imex_peers: {type: file, path: /etc/nvidia-imex/nodes_config.cfg, content: "{imex_peers}", restart: nvidia-imex.service}
    imex: {type: service, name: nvidia-imex.service}
- name: IMEX without peers
  component: driver
  when: {nvidia_packages: true, imex: true, imex_peers: false}
  note: IMEX is installed and not started. List the rack's hosts in accel_imex_peers, unless ComputeDomains manage it.
- name: peer memory
  component: driver
  when: {nvidia_packages: true, gpudirect: peermem}
  note: GPUDirect RDMA goes through nvidia_peermem.
  resources:
    nvidia_peermem: {type: kernel_module, name: nvidia_peermem}
- name: DMA-BUF
  component: driver
  when: {nvidia_packages: true, gpudirect: dmabuf}
  note: GPUDirect RDMA goes through DMA-BUF.
- name: GDS
  component: driver
  when: {nvidia_packages: true, gds: true}
  resources:
    gds: {type: packages, packages: {nvidia-gds: true}}
    nvidia_fs: {type: kernel_module, name: nvidia_fs, built: true}
- name: DCGM
  component: driver
  when: {nvidia_packages: true, dcgm: true}
  resources:
    dcgm:
      type: packages
      packages: {datacenter-gpu-manager-4-cuda13: true, datacenter-gpu-manager-4-proprietary: true,
                 datacenter-gpu-manager-4-proprietary-cuda13: true}
      family: [datacenter-gpu-manager-4-*]
      extras: ["*-proprietary*", "*-cuda12"]
      remedy_of_extras: Without it DCGM lacks some diagnostics, and profiling metrics on Ampere and older GPUs.
    dcgm_service: {type: service, name: nvidia-dcgm.service}
- name: DCGM for CUDA 12, before 580 and for Volta
  component: driver
  when: {nvidia_packages: true, dcgm: true}
  unless: {branch: {min: "580"}, needs_proprietary: false}
  resources:
    dcgm: {packages: {datacenter-gpu-manager-4-cuda12: true, datacenter-gpu-manager-4-proprietary-cuda12: true}}
- name: no DCGM for CUDA 13 before 580
  component: driver
  when: {nvidia_packages: true, dcgm: true, branch: {max: "579"}}
  resources:
    dcgm:
      packages: {datacenter-gpu-manager-4-cuda13: false, datacenter-gpu-manager-4-proprietary-cuda13: false}
      extras: ["*-proprietary*"]

- name: DCGM's exporter needs DCGM
  component: driver
  when: {vendor: nvidia, dcgm_exporter: true, kubelet: false}
  unless: {nvidia_packages: true, dcgm: true}
  refuse: DCGM's exporter needs DCGM and the driver from NVIDIA's repository. Set accel_dcgm_exporter to false for this host.

- name: the operator has DCGM's exporter
  component: driver
  when: {vendor: nvidia, dcgm_exporter: true, kubelet: true}
  note: accel_dcgm_exporter is not applied to a host with a kubelet, where the GPU Operator runs the exporter.

- name: DCGM's exporter
  component: driver
  when: {nvidia_packages: true, dcgm: true, dcgm_exporter: true, kubelet: false}
  resources:
    dcgm_exporter: {type: packages, packages: {datacenter-gpu-manager-exporter: true}}
    dcgm_exporter_service: {type: service, name: nvidia-dcgm-exporter.service, harmless: true}

- name: a vGPU guest without its driver
  component: driver
  when: {vgpu: true, driver_owner: host, vgpu_driver: false}
  unless: {found_source: runfile}
  refuse: >-
    This host is a vGPU guest, which the data-centre driver does not serve. Set accel_vgpu_driver to the guest runfile
    from NVIDIA's licensing portal (NVIDIA-Linux-x86_64-VERSION-grid.run), and accel_vgpu_token to the licence token.
- name: a vGPU guest's driver
  component: driver
  when: {vgpu: true, driver_owner: host}
  resources:
    driver:
      type: installer
      version: "{vgpu_version}"
      found: "{found_driver}"
      file: "{vgpu_file}"
      url: "{vgpu_url}"
      direct: true
      # nouveau holds the GPU until the reboot, and the installer would else refuse, or try its module at once.
      arguments: [--silent, --dkms, --no-nouveau-check, --skip-module-load]
      creates: /usr/bin/nvidia-uninstall
      uninstall: [nvidia-uninstall, --silent]
      modules: [nvidia]
      stop: [nvidia-gridd.service]
    gridd: {type: service, name: nvidia-gridd.service}
    licence: {type: probe, probe: licence, token: "{vgpu_token_given}"}
- name: a device plugin may keep the old module loaded
  component: driver
  when: {vgpu: true, driver_owner: host, vgpu_version: {min: "555"}}
  resources:
    driver: {arguments: [--silent, --dkms, --no-nouveau-check, --skip-module-load, --allow-installation-with-running-driver]}
- name: a vGPU guest's licence
  component: driver
  when: {vgpu: true, driver_owner: host, vgpu_token: true}
  resources:
    gridd_conf:
      type: edit
      path: /etc/nvidia/gridd.conf
      create: true
      lines: ["FeatureType={vgpu_feature_type}"]
      comment_out: \s*FeatureType\s*=
      run: [systemctl, try-restart, nvidia-gridd.service]
    token:
      type: file
      path: /etc/nvidia/ClientConfigToken/client_configuration_token_accel-fleet.tok
      mode: "0744"
      secret: true
      source: "{vgpu_token}"
      run: [systemctl, try-restart, nvidia-gridd.service]

- name: proof
  component: driver
  when: {vendor: nvidia, driver_owner: [host, image], immutable: false}
  resources:
    bound: {type: probe, probe: bound, driver: nvidia, addresses: "{addresses}"}
    gpus: {type: probe, probe: nvidia, addresses: "{addresses}", fabric: "{fabric_manager}"}
- name: proof of a rack's fabric
  component: driver
  when: {vendor: nvidia, driver_owner: [host, image], immutable: false, imex: true}
  resources:
    gpus: {fabric: true}
- name: proof of the module's kind and of persistence
  component: driver
  when: {nvidia_packages: true}
  resources:
    gpus: {module: "{driver_module}", persistence: nvidia-persistenced.service}
