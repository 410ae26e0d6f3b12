---
# What a Node object tells about its service, system and accelerators.

# The first match wins. A provider id alone is no match: kubeadm clusters on a cloud have one too.
services:
  openshift: {label: ^node\.openshift\.io/}
  rke2: {kubelet: \+rke2}
  k3s: {kubelet: \+k3s}
  k0s: {kubelet: \+k0s}
  eks: {label: ^(alpha\.eksctl\.io|eks\.amazonaws\.com)/, kubelet: -eks-}
  gke: {label: ^cloud\.google\.com/gke-, kubelet: -gke\.}
  aks: {label: ^kubernetes\.azure\.com/}
  oke: {label: ^oke\.oraclecloud\.com/, provider: ^ocid1\.instance\.}

# By status.nodeInfo.osImage. The first match wins.
systems:
  - {match: Container-Optimized OS, id: cos, family: other, immutable: true}
  - {match: Bottlerocket, id: bottlerocket, family: other, immutable: true}
  - {match: Red Hat Enterprise Linux CoreOS, id: rhcos, family: redhat, immutable: true}
  - {match: Flatcar, id: flatcar, family: other, immutable: true}
  - {match: Talos, id: talos, family: other, immutable: true}
  - {match: Fedora CoreOS, id: fedora, family: redhat, immutable: true}
  - {match: CentOS Stream CoreOS, id: scos, family: redhat, immutable: true}
  - {match: Container Linux by CoreOS, id: coreos, family: other, immutable: true}
  - {match: Ubuntu Core, id: ubuntu-core, family: other, immutable: true}
  - {match: SUSE Linux Enterprise Micro|Harvester, id: sle-micro, family: suse, immutable: true}
  - {match: SUSE Linux Micro, id: sl-micro, family: suse, immutable: true}
  - {match: openSUSE Leap Micro, id: opensuse-leap-micro, family: suse, immutable: true}
  - {match: openSUSE MicroOS, id: opensuse-microos, family: suse, immutable: true}
  - {match: Ubuntu, id: ubuntu, family: debian}
  - {match: Debian, id: debian, family: debian}
  - {match: Amazon Linux, id: amzn, family: redhat}
  - {match: Red Hat Enterprise Linux, id: rhel, family: redhat}
  - {match: Rocky, id: rocky, family: redhat}
  - {match: AlmaLinux, id: almalinux, family: redhat}
  - {match: Oracle Linux, id: ol, family: redhat}
  - {match: SUSE, id: sles, family: suse}
  - {match: Azure Linux|CBL-Mariner, id: azurelinux, family: azurelinux}

mellanox_labels:
  - feature.node.kubernetes.io/pci-15b3.present
  - feature.node.kubernetes.io/pci-0200_15b3.present
  - feature.node.kubernetes.io/pci-0207_15b3.present
# Such as mellanox.com/shared_hca_rdma, which AKS's nodes offer with no feature discovery at all.
mellanox_resources: ^mellanox\.com/
# By Azure's naming conventions, a size has InfiniBand if r is among its additive features.
azure: {size: ^Standard_, infiniband: '^Standard_[A-Z]+[\d-]+[a-z]*r'}

# The values of nvidia.com/gpu.family that the newest drivers have dropped.
gpu_families: {tesla: up-to-kepler, fermi: up-to-kepler, kepler: up-to-kepler, maxwell: maxwell-to-volta,
               pascal: maxwell-to-volta, volta: maxwell-to-volta}

# Labels whose value names the model, such as nvidia-tesla-v100 or NVIDIA-H100-80GB-HBM3.
model_labels:
  - accel.fleet/model
  - nvidia.com/gpu.product
  - habana.ai/device.name
  - amd.com/gpu.product-name
  - cloud.google.com/gke-accelerator
  - karpenter.k8s.aws/instance-gpu-name

# EC2 families, with the accelerators of each size. From EC2's DescribeInstanceTypes as moto 5.2.7 carries it.
ec2:
  p3: {model: v100, sizes: {2xlarge: 1, 8xlarge: 4, 16xlarge: 8}}
  p3dn: {model: v100, sizes: {24xlarge: 8}}
  p4d: {model: a100, sizes: {24xlarge: 8}}
  p4de: {model: a100, sizes: {24xlarge: 8}}
  p5: {model: h100, sizes: {4xlarge: 1, 48xlarge: 8}}
  p5e: {model: h200, sizes: {48xlarge: 8}}
  p5en: {model: h200, sizes: {48xlarge: 8}}
  p6-b200: {model: b200, sizes: {48xlarge: 8}}
  p6-b300: {model: b300, sizes: {48xlarge: 8}}
  g4dn: {model: t4, sizes: {xlarge: 1, 2xlarge: 1, 4xlarge: 1, 8xlarge: 1, 12xlarge: 4, 16xlarge: 1, metal: 8}}
  g5:
    model: a10g
    sizes: &g5 {xlarge: 1, 2xlarge: 1, 4xlarge: 1, 8xlarge: 1, 12xlarge: 4, 16xlarge: 1, 24xlarge: 4, 48xlarge: 8}
  g6: {model: l4, sizes: *g5}
  g6e: {model: l40s, sizes: *g5}
  gr6: {model: l4, sizes: {4xlarge: 1, 8xlarge: 1}}
  g7e: {model: rtx-pro-6000, sizes: {2xlarge: 1, 4xlarge: 1, 8xlarge: 1, 12xlarge: 2, 24xlarge: 4, 48xlarge: 8}}

# A family of these that is not listed above is left to feature discovery.
ec2_accelerated: '^(p|g|gr|dl)\d'

# Other instance types. Without `model`, the type's own name has it (Standard_ND96isr_H100_v5, BM.GPU.H100.8).
instance_types:
  - {match: ^Standard_ND96asr_v4$, model: a100, count: 8}
  - {match: ^Standard_ND40rs_v2$, model: v100, count: 8}
  - {match: '^Standard_NC\d+r?s_v3$', model: v100}
  - {match: ^Standard_ND96, count: 8}
  - {match: '^Standard_N[CDV]'}
  - {match: '^(BM|VM)\.GPU2\.(?P<count>\d+)$', model: p100}
  - {match: '^(BM|VM)\.GPU3\.(?P<count>\d+)$', model: v100}
  - {match: '^(BM|VM)\.GPU4\.(?P<count>\d+)$', model: a100}
  - {match: '^(BM|VM)\.GPU\..+\.(?P<count>\d+)$'}
  - {match: p6e-gb200}
