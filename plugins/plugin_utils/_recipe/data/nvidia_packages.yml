---
# NVIDIA's package names, by system, source and branch. Everything in the set `driver` has one version.

- {name: arch, set: {cuda_arch: x86_64, cuda_key: null}}
- {name: arm64 servers, when: {arch: aarch64}, set: {cuda_arch: sbsa}}
- {name: Ubuntu 22.04, when: {system: ubuntu, release: "22.04"}, set: {cuda_os: ubuntu2204, cuda_key: 3bf863cc.pub}}
- {name: Ubuntu 24.04, when: {system: ubuntu, release: "24.04"}, set: {cuda_os: ubuntu2404, cuda_key: 3bf863cc.pub}}
- {name: Ubuntu 26.04, when: {system: ubuntu, release: "26.04"}, set: {cuda_os: ubuntu2604, cuda_key: 60DF8A40.pub}}
- {name: Debian 12, when: {system: debian, release: "12"}, set: {cuda_os: debian12, cuda_key: 3bf863cc.pub}}
- {name: Debian 13, when: {system: debian, release: "13"}, set: {cuda_os: debian13, cuda_key: 8793F200.pub}}
- {name: RHEL 8 and 9, when: {system: el}, set: {cuda_os: "rhel{release}", cuda_key: D42D0685.pub}}
- {name: RHEL 10, when: {system: el, release: "10"}, set: {cuda_key: CDF6BA43.pub}}
- {name: Amazon Linux, when: {system: amzn}, set: {cuda_os: amzn2023, cuda_key: cuda-amzn2023.repo}}
- {name: SLES, when: {system: sles}, set: {cuda_os: sles15, cuda_key: repodata/repomd.xml.key}}
- {name: Leap, when: {system: sles, os: opensuse-leap}, set: {cuda_os: opensuse15}}
- {name: open, set: {open: -open, kmod: open, stream: "{branch}-open", suffix: "", generation: G06}}
- {name: proprietary, when: {driver_module: proprietary}, set: {open: "", kmod: latest, stream: "{branch}-dkms"}}
- {name: companions carry the branch below 580, when: {branch: {max: "579"}}, set: {suffix: "-{branch}"}}
- {name: and always in Ubuntu's archive, when: {system: ubuntu, driver_source: distribution}, set: {suffix: "-{branch}"}}
- {name: SUSE's next generation, when: {branch: {min: "590"}}, set: {generation: G07}}
- {name: Fabric Manager, set: {fabric_package: "nvidia-fabricmanager{suffix}"}}
- name: Fabric Manager's older RPM name
  when: {packages: [dnf, zypper], branch: {max: "579"}}
  set: {fabric_package: nvidia-fabric-manager}
- {name: which Azure Linux keeps, when: {system: azurelinux}, set: {fabric_package: nvidia-fabric-manager}}

- name: no driver of the distribution's own
  component: driver
  when: {nvidia_packages: true, driver_source: distribution, system: [el, amzn, sles]}
  refuse: "{os} has no NVIDIA driver of its own that accel.fleet knows. Set accel_driver_source to vendor."
- name: Azure Linux takes Microsoft's driver
  component: driver
  when: {nvidia_packages: true, system: azurelinux}
  unless: {driver_source: distribution, driver_build: precompiled}
  refuse: On Azure Linux only Microsoft's signed driver is confirmed. Leave accel_driver_source and accel_driver_build unset.
- name: no precompiled module
  component: driver
  when: {nvidia_packages: true, driver_build: precompiled}
  unless: [{system: ubuntu, driver_source: distribution}, {system: sles, driver_module: open}, {system: azurelinux},
           {system: el, release: ["8", "9"], driver_module: proprietary}]
  refuse: >-
    No precompiled {driver_module} module is confirmed for {os} {os_version} from the {driver_source}'s packages. Set
    accel_driver_build to dkms; under Secure Boot, enrol the DKMS key with mokutil first.
- name: Debian 13's repository
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, system: debian, release: "13", branch: {max: "589"}}
  refuse: NVIDIA's repository for Debian 13 starts at branch 590. Set accel_driver_version to 595, or accel_driver_source to distribution.
- name: Ubuntu 24.04's repository
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, system: ubuntu, release: "24.04", branch: "535"}
  unless: {found_source: vendor, found_driver: "535.*"}
  refuse: NVIDIA's repository for Ubuntu 24.04 has no branch 535. Set accel_driver_version to 580, or accel_driver_source to distribution.
- name: 535's open module
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, branch: "535", driver_module: open}
  unless: {system: ubuntu}
  refuse: No open-module package of branch 535 is confirmed for {os}. Set accel_driver_version to 580.
- name: RHEL 10's proprietary module
  component: driver
  when: {nvidia_packages: true, system: el, release: "10", driver_module: proprietary}
  refuse: No package with the proprietary module is confirmed for release 10 of {os}. Use release 9, or the open module.
- name: SLES before 570
  component: driver
  when: {nvidia_packages: true, system: sles, branch: {max: "569"}}
  refuse: The packages of branch {branch} are not confirmed for SLES. Set accel_driver_version to 580.
- name: SLES's G07 is open only
  component: driver
  when: {nvidia_packages: true, system: sles, branch: {min: "590"}, driver_module: proprietary}
  refuse: From branch 590 on, SLES has only the open kernel module. Set accel_driver_version to 580, or accel_driver_module to open.
- name: Debian's own branch
  component: driver
  when: {nvidia_packages: true, system: debian, driver_source: distribution}
  unless: [{release: "12", branch: "535"}, {release: "13", branch: "550"}]
  refuse: Debian 12 carries only branch 535, and Debian 13 only 550. Leave accel_driver_version unset, or set accel_driver_source to vendor.
- name: Debian has no Fabric Manager
  component: driver
  when: {nvidia_packages: true, system: debian, driver_source: distribution, fabric_manager: true}
  refuse: This host's NVSwitches need Fabric Manager, which Debian does not package. Set accel_driver_source to vendor.

- name: the set
  component: driver
  when: {nvidia_packages: true}
  resources:
    driver:
      type: packages
      version: "{driver_version}"
      prefer: "{found_driver}"
      family: ["*nvidia*", cuda-drivers*, libnvsdm*, libcuda*, libnvcuvid*, libxnvctrl*]
      core: [nvidia-dkms*, nvidia-*kernel*, kmod-nvidia*, libnvidia-compute*, nvidia-driver*, nvidia-open*, cuda-drivers*]
      modules: [nvidia]
      hold: true
      remedy: Set accel_driver_version to one that is on offer, or check the repository or mirror.
- name: a runfile's driver gives way
  component: driver
  when: {nvidia_packages: true, found_source: runfile}
  resources: {driver: {displaces: runfile}}
- name: a third party's packages give way
  component: driver
  when: {nvidia_packages: true, found_source: other}
  resources:
    driver:
      displaces: packages
      foreign: [akmod-nvidia*, dkms-nvidia, kmod-nvidia*, xorg-x11-drv-nvidia*, linux-modules-nvidia-*, linux-objects-nvidia-*]
- name: the open module's packages give way
  component: driver
  when: {nvidia_packages: true, found_module: open, driver_module: proprietary}
  resources: {driver: {rivals: ["*-open*"]}}
- name: the proprietary module's packages give way
  component: driver
  when: {nvidia_packages: true, found_module: proprietary, driver_module: open}
  resources:
    driver:
      rivals: [cuda-drivers*, kmod-nvidia-*, nvidia-kernel-dkms, nvidia-dkms*, nvidia-kernel-source*, nvidia-headless*,
               "nvidia-driver-[0-9G]*"]
- name: NVIDIA's repository
  component: driver
  when: {nvidia_packages: true, driver_source: vendor}
  resources:
    cuda:
      type: repository
      url: https://developer.download.nvidia.com/compute/cuda/repos/{cuda_os}/{cuda_arch}/
      keys: ["https://developer.download.nvidia.com/compute/cuda/repos/{cuda_os}/{cuda_arch}/{cuda_key}"]
- name: whose firmware tools clash with DOCA's
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, packages: dnf}
  resources:
    cuda: {options: {excludepkgs: "mft*,kernel-mft*"}}

- name: Ubuntu, 535, open
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, system: ubuntu, branch: "535", driver_module: open}
  resources: {driver: {packages: {nvidia-kernel-open-535: true, cuda-drivers-535: true}}}
- name: Ubuntu, to 580, open
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, system: ubuntu, branch: {min: "536", max: "589"}, driver_module: open}
  resources: {driver: {packages: {"nvidia-open-{branch}": true}}}
- name: Ubuntu, to 580, proprietary
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, system: ubuntu, branch: {max: "589"}, driver_module: proprietary}
  resources: {driver: {packages: {"cuda-drivers-{branch}": true}}}
- name: Ubuntu from 590 on, and Debian, open
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, packages: apt, driver_module: open}
  unless: {system: ubuntu, branch: {max: "589"}}
  resources: {driver: {packages: {nvidia-open: true}}}
- name: Ubuntu from 590 on, and Debian, proprietary
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, packages: apt, driver_module: proprietary}
  unless: {system: ubuntu, branch: {max: "589"}}
  resources: {driver: {packages: {cuda-drivers: true}}}
- name: Ubuntu's archive
  component: driver
  when: {nvidia_packages: true, driver_source: distribution, system: ubuntu, driver_build: dkms}
  resources: {driver: {packages: {"nvidia-headless-{branch}-server{open}": true, "nvidia-utils-{branch}-server": true}}}
- name: Ubuntu's archive, signed
  component: driver
  when: {nvidia_packages: true, driver_source: distribution, system: ubuntu, driver_build: precompiled}
  resources:
    driver: {packages: {"nvidia-headless-no-dkms-{branch}-server": true, "nvidia-utils-{branch}-server": true}}
    signed_modules:
      type: packages
      packages: {"linux-modules-nvidia-{branch}-server{open}-{kernel}": true}
      built_for: driver
      driver_package: nvidia-kernel-common-{branch}-server
      # Those of other kernels go with the driver that they fit.
      replaces: [linux-modules-nvidia-*]
      remedy: Ubuntu has not built that branch for this kernel. Name another, or move on with the kernel playbook.
- name: Debian's own
  component: driver
  when: {nvidia_packages: true, driver_source: distribution, system: debian}
  resources:
    driver:
      packages: {"nvidia{open}-kernel-dkms": true, nvidia-smi: true, libnvidia-ml1: true, libcuda1: true, libnvidia-cfg1: true}
      remedy: Debian keeps the driver in contrib, non-free and non-free-firmware; add those components to the host's Debian source.
    persistenced_package: {type: packages, packages: {nvidia-persistenced: true}}
    nvidia: {files: [nvidia-current-open, nvidia-current]}

- name: RHEL and Amazon Linux
  component: driver
  when: {nvidia_packages: true, system: [el, amzn]}
  resources:
    driver: {packages: {nvidia-driver-cuda: true, "kmod-nvidia-{kmod}-dkms": true, nvidia-persistenced: true}}
- name: before 560 no RPM requires the management library
  component: driver
  when: {nvidia_packages: true, system: [el, amzn], branch: {max: "559"}}
  resources: {driver: {packages: {nvidia-driver-NVML: true}}}
- name: RHEL's precompiled modules have a stream of their own
  when: {system: el, driver_build: precompiled}
  set: {stream: "{branch}"}
- name: RHEL, precompiled
  component: driver
  when: {nvidia_packages: true, system: el, driver_build: precompiled}
  resources:
    driver: {packages: {"kmod-nvidia-{kmod}-dkms": false, cuda-drivers: true}}
- name: the branch's module stream
  component: driver
  when: {nvidia_packages: true, system: [el, amzn]}
  unless: {release: "10"}
  resources:
    stream:
      type: file
      path: /etc/dnf/modules.d/nvidia-driver.module
      early: true
      content: "[nvidia-driver]\nname=nvidia-driver\nstream={stream}\nprofiles=\nstate=enabled\n"
- name: SLES
  component: driver
  when: {nvidia_packages: true, system: sles}
  resources:
    driver:
      packages: {"nvidia{open}-driver-{generation}": true, "nvidia-compute-utils-{generation}": true, nvidia-persistenced: true}
- name: SLES, signed
  component: driver
  when: {nvidia_packages: true, system: sles, driver_build: precompiled}
  resources:
    driver:
      packages: {"nvidia{open}-driver-{generation}": false, "nvidia-open-driver-{generation}-signed-cuda-kmp-default": true}
- name: the RPMs take nvidia-modprobe of any branch
  component: driver
  when: {nvidia_packages: true, system: [el, amzn, sles]}
  resources: {driver: {packages: {nvidia-modprobe: true}, extras: [nvidia-modprobe]}}
- {name: Azure Linux's open module, set: {azure_package: cuda-open}}
- {name: Azure Linux on arm64, when: {arch: aarch64}, set: {azure_package: cuda-open-hwe}}
- {name: Azure Linux's proprietary module, when: {driver_module: proprietary}, set: {azure_package: cuda}}
- name: Azure Linux
  component: driver
  when: {nvidia_packages: true, system: azurelinux}
  resources:
    azure_nvidia:
      type: repository
      url: https://packages.microsoft.com/azurelinux/3.0/prod/nvidia/{arch}/
      keys: ["https://packages.microsoft.com/azurelinux/3.0/prod/nvidia/{arch}/config.repo"]
    driver: {packages: {"{azure_package}": true}}
    tdnf_lock: {type: file, path: /etc/tdnf/locks.d/accel-fleet.conf, content: "{azure_package}\n{fabric_package}\n"}

- name: Fabric Manager
  component: driver
  when: {nvidia_packages: true, fabric_manager: true}
  resources: {driver: {packages: {"{fabric_package}": true}}}
- name: NSCQ
  component: driver
  when: {nvidia_packages: true, fabric_manager: true}
  unless: {system: azurelinux}
  resources: {driver: {packages: {"libnvidia-nscq{suffix}": true}}}
- name: NVLSM, which has versions of its own
  component: driver
  when: {nvidia_packages: true, nvlsm: true}
  resources:
    nvlsm: {type: packages, packages: {nvlsm: true}, family: [nvlsm], hold: true}
    nvlsm_tools: {type: packages, packages: {infiniband-diags: true}}
- name: NVSDM
  component: driver
  when: {nvidia_packages: true, nvlsm: true, arch: x86_64, driver_source: vendor}
  resources: {driver: {packages: {"libnvsdm{suffix}": true}}}
- name: IMEX
  component: driver
  when: {nvidia_packages: true, imex: true}
  resources: {driver: {packages: {"nvidia-imex{suffix}": true}}}

- name: Azure Linux's repository
  component: driver
  when: {nvidia_packages: true, system: azurelinux}
  unconfirmed: the key of Microsoft's NVIDIA repository, and which companion packages it has
- name: Ubuntu 26.04's branches
  component: driver
  when: {nvidia_packages: true, system: ubuntu, release: "26.04", branch: {max: "589"}}
  unconfirmed: whether Ubuntu 26.04 has branches before 590
- name: 535 on Amazon Linux
  component: driver
  when: {nvidia_packages: true, driver_source: vendor, branch: "535", system: amzn}
  unconfirmed: whether NVIDIA's repository for this system has branch 535
- name: the distributions' newest branches
  component: driver
  when: {nvidia_packages: true, driver_source: distribution, branch: {min: "596"}}
  unconfirmed: whether the distribution packages branches after 595
- name: RHEL 10's branches
  component: driver
  when: {nvidia_packages: true, system: el, release: "10", branch: {max: "579"}}
  unconfirmed: whether NVIDIA's repository for RHEL 10 has branches before 580
