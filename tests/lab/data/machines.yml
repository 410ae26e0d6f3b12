---
# Hardware that a lab machine can have. A lab file may override any key of a type.
defaults:
  os: ubuntu-24.04
  arch: x86_64
  cpu_vendor: intel
  cpus: 8
  memory_gb: 2048
  virtual: false
  dmi: {sys_vendor: Supermicro, product_name: Super Server}
  gpu: null
  gpus: 0
  # By slot: another kind of GPU in place of `gpu`, and the GPUs that vfio-pci has from boot on.
  other_gpus: {}
  vfio: []
  vgpu: false
  nic: null
  nics: 0
  link_layer: InfiniBand
  # What manages its links. With it, each NIC has an interface, cabled to the switch of its rail.
  network: null
  nvswitches: 0
  nvlink_management_nics: 0
  management_over_nic: false
  acs: false
  secure_boot: false
  dkms_key_enrolled: false
  cluster: null
  kubernetes: {}
  slurm: null
  # On Slurm's controller, how the nodes get its files: copies, shared or configless.
  slurm_files: copies
  # The number of a GB200's NVLink domain.
  rack: 1
  # Real programs beside those of the image, and the number of the group of leaves that its rails are cabled to.
  tools: []
  leaves: 0
  files: {}
  vars: {}

types:
  cpu: {memory_gb: 256}
  pcie-h100: {gpu: h100-pcie, gpus: 1, memory_gb: 256}
  hgx-h100:
    gpu: h100
    gpus: 8
    nic: connectx-7
    nics: 8
    nvswitches: 4
    dmi: {sys_vendor: Supermicro, product_name: SYS-821GE-TNHR}
  hgx-b200: {gpu: b200, gpus: 8, nic: connectx-7, nics: 8, nvlink_management_nics: 4}
  gb200: {gpu: gb200, gpus: 4, nic: connectx-7, nics: 4, arch: aarch64, cpu_vendor: arm, memory_gb: 960}
  v100: {gpu: v100, gpus: 4, memory_gb: 384}
  gaudi3: {gpu: gaudi3, gpus: 8}
  mi300x: {gpu: mi300x, gpus: 8, cpu_vendor: amd}
  vgpu:
    gpu: l4
    gpus: 1
    vgpu: true
    virtual: true
    memory_gb: 64
    dmi: {sys_vendor: "VMware, Inc.", product_name: "VMware20,1"}
  aws-p5:
    gpu: h100
    gpus: 8
    nic: efa
    nics: 8
    nvswitches: 4
    virtual: true
    cpu_vendor: amd
    dmi: {sys_vendor: Amazon EC2, product_name: p5.48xlarge}
  gcp-h100:
    os: cos
    gpu: h100
    gpus: 8
    nvswitches: 4
    virtual: true
    dmi: {sys_vendor: Google, product_name: Google Compute Engine}

# `flavours` are the kernel modules that can drive the card; `oldest` and `last` bound the driver's branch.
gpus:
  v100: {id: "10de:1db5", class: "030200", product: Tesla V100-SXM2-32GB, memory_mib: 32768, nvlinks: 6,
         flavours: [proprietary], last: 580}
  gtx-1070-ti: {id: "10de:1b82", class: "030000", product: NVIDIA GeForce GTX 1070 Ti, memory_mib: 8192, nvlinks: 0,
                flavours: [proprietary], last: 580}
  a40: {id: "10de:2235", class: "030200", product: NVIDIA A40, memory_mib: 46068, nvlinks: 0}
  l4: {id: "10de:27b8", class: "030200", product: NVIDIA L4, memory_mib: 23034, nvlinks: 0}
  h100: {id: "10de:2330", class: "030200", product: NVIDIA H100 80GB HBM3, memory_mib: 81559, nvlinks: 18,
         watts: [200, 700], mhz: 1980, mig: true}
  h100-pcie: {id: "10de:2331", class: "030200", product: NVIDIA H100 PCIe, memory_mib: 81559, nvlinks: 0,
              watts: [200, 350], mhz: 1755, mig: true}
  b200: {id: "10de:2901", class: "030200", product: NVIDIA B200, memory_mib: 183359, nvlinks: 18,
         flavours: [open], oldest: 570}
  gb200: {id: "10de:2941", class: "030200", product: NVIDIA GB200, memory_mib: 189471, nvlinks: 18,
          flavours: [open], oldest: 570, rack_fabric: true}
  gaudi3: {id: "1da3:1060", class: "120000", product: HL-325L, memory_mib: 131072}
  mi300x: {id: "1002:74a1", class: "120000", product: AMD Instinct MI300X, memory_mib: 196608}

nics:
  connectx-7: {id: "15b3:1021", rate_gbps: 400}
  bcm57608: {id: "14e4:1760", rate_gbps: 400}
  efa: {id: "1d0f:efa1", rate_gbps: 100}
