---
# What a kernel needs beside its headers, which kernels are too new for a stack, and which modules must survive a boot.

# On the host, the kernel's own configuration replaces this guess wherever it can be read.
- name: the compiler that built each kernel
  component: shared
  when: {builds: true}
  resources:
    compiler: {type: packages, early: true, permanent: true, kernel_compiler: true, packages: {gcc: true},
               remedy: Add a repository that has it.}
- name: Ubuntu 22.04's later kernels
  component: shared
  when: {builds: true, system: ubuntu, release: "22.04"}
  unless: [{new_kernel: [null, latest], kernel: {max: "5.18"}}, {new_kernel: "5.15.*"}]
  resources:
    compiler: {packages: {gcc: false, gcc-12: true}}
- name: the names of other compilers' RPMs are a guess, so none is grounds for a refusal
  component: shared
  when: {builds: true, packages: [dnf, zypper]}
  resources:
    compiler: {extras: ["*"]}

# Some of Ubuntu's kernels keep most drivers in a package of its own, which cloud images leave out. Others have no such
# package. It is installed for a kernel that lacks one of `for_modules`, and for a new kernel.
- {name: Ubuntu splits its modules, when: {system: ubuntu, release: {max: "24.04"}}, set: {split_modules: true}}
- name: for the kernel's own RDMA stack
  component: rdma
  when: {split_modules: true, rdma_owner: host, rdma_stack: inbox}
  resources:
    rdma_extra_modules: &extra
      type: packages
      early: true
      permanent: true
      packages: {"linux-modules-extra-{kernel}": true}
      for_modules: {ib_uverbs: true, ib_umad: true, rdma_ucm: true, mlx5_ib: true}
      remedy: Add a repository that still has it, or move to a current kernel with the kernel playbook.
- name: for EFA
  component: rdma
  when: {split_modules: true, rdma_owner: host, rdma_stack: efa}
  resources:
    rdma_extra_modules: {<<: *extra, for_modules: {ib_uverbs: true}}
- name: for Gaudi
  component: driver
  when: {split_modules: true, vendor: intel, driver_owner: host}
  resources:
    driver_extra_modules: {<<: *extra, for_modules: {ib_uverbs: true}}
- name: for AMD
  component: driver
  when: {split_modules: true, vendor: amd, driver_owner: host}
  resources:
    driver_extra_modules: {<<: *extra, for_modules: {ib_uverbs: true, amdgpu: true}}
- name: for the subnet manager of NVLink 5, unless OFED brings the module
  component: driver
  when: {split_modules: true, nvidia_packages: true, nvlsm: true}
  unless: {rdma_owner: host, rdma_stack: [doca, mlnx-ofed]}
  resources:
    driver_extra_modules: {<<: *extra, for_modules: {ib_umad: true, mlx5_ib: true}}
- name: for another kernel
  component: kernel
  when: {split_modules: true, new_kernel: true}
  resources:
    kernel_extra_modules: {<<: *extra, for_modules: {}, remedy: Complete the repository or mirror.}

# AMD supports kernels up to the one that a release is based on: 6.14 for 30.10 (ROCm/legacy-rocm-build 5624 and 6193).
# 30.20 and 30.30 also build for 6.17, and fail on 6.19 and 7.0 (ROCm/amdgpu 209).
- name: AMD on later kernels
  when: {vendor: amd, system: ubuntu, kernel: {min: "6.15"}}
  set: {driver_version: 30.30.4}
- name: AMD's later release
  component: driver
  when: {amd_packages: true, driver_version: 30.30.4}
  unconfirmed: the address of AMD's driver 30.30.4, and that it builds for kernel 6.17
- name: AMD to 30.30
  component: driver
  when: {amd_packages: true, driver_version: {max: "30.30"}}
  resources:
    driver_kernels:
      type: kernel_limit
      stack: AMD's driver
      version: "{driver_version}"
      found: "{found_driver}"
      module: amdgpu
      unsupported_from: "6.19"
      remedy: Set accel_amd_version to 31.30 or later, or stay on an earlier kernel.
- name: AMD to 30.10
  component: driver
  when: {amd_packages: true, driver_version: {max: "30.10"}}
  resources:
    driver_kernels:
      unsupported_from: "6.15"
      remedy: Set accel_amd_version to a later release, such as 30.30.4 for kernel 6.17, or stay on an earlier kernel.

# By the kernels that NVIDIA builds each release for (Mellanox/doca-driver-build 445df1e, release_manifests): 6.17 came
# with DOCA 3.2, and 7.0 with 3.2.3 and 3.5.
- name: DOCA without kernel 7
  component: rdma
  when: {rdma_owner: host, rdma_stack: doca, rdma_version: {max: "3.4"}}
  unless: {rdma_version: {min: 3.2.3, max: "3.2"}}
  resources:
    rdma_kernels: &limit
      type: kernel_limit
      stack: DOCA
      version: "{rdma_version}"
      found: "{found_rdma_version}"
      module: mlx5_core
      unsupported_from: "7.0"
      remedy: Set accel_rdma_version to 3.2.3, or accel_rdma_stack to inbox, or stay on an earlier kernel.
- name: DOCA to 3.1
  component: rdma
  when: {rdma_owner: host, rdma_stack: doca, rdma_version: {max: "3.1"}}
  resources:
    rdma_kernels: {unsupported_from: "6.17"}
- name: MLNX_OFED
  component: rdma
  when: {rdma_owner: host, rdma_stack: mlnx-ofed, rdma_version: {max: 24.10-3}}
  resources:
    rdma_kernels:
      <<: *limit
      stack: MLNX_OFED
      unsupported_from: "6.17"
      remedy: Set accel_rdma_stack to doca or inbox, or stay on an earlier kernel.
- name: EFA to 1.48
  component: rdma
  when: {rdma_owner: host, rdma_stack: efa, rdma_version: {max: "1.48"}}
  resources:
    rdma_kernels:
      <<: *limit
      stack: EFA's installer
      module: efa
      remedy: Set accel_rdma_version to 1.51.0 or later, or stay on an earlier kernel.

# Modules that we do not load, and whose blacklisting would show only after the next boot.
- name: the image's NVIDIA driver
  component: driver
  when: {vendor: nvidia, driver_owner: image, immutable: false}
  resources:
    driver_at_boot: {type: probe, probe: next_boot, module: nvidia, loaded_by: [nvidia-persistenced, nvidia-modprobe, nvidia-smi]}
- name: the image's AMD driver
  component: driver
  when: {vendor: amd, driver_owner: image, immutable: false}
  resources:
    driver_at_boot: {type: probe, probe: next_boot, module: amdgpu}
- name: the image's Gaudi driver
  component: driver
  when: {vendor: intel, driver_owner: image, immutable: false}
  resources:
    driver_at_boot: {type: probe, probe: next_boot, module: habanalabs}
- name: ConnectX drivers, which udev or OFED's service loads
  component: rdma
  when: {nics: mellanox, rdma_owner: [host, image], immutable: false}
  unless: {rdma_stack: none}
  resources:
    mlx5_core_at_boot: {type: probe, probe: next_boot, module: mlx5_core, loaded_by: [openibd]}
    mlx5_ib_at_boot: {type: probe, probe: next_boot, module: mlx5_ib, loaded_by: [openibd]}
- name: the image's EFA driver
  component: rdma
  when: {nics: amazon, rdma_owner: image, immutable: false}
  resources:
    efa_at_boot: {type: probe, probe: next_boot, module: efa}
