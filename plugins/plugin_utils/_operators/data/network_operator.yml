---
title: Network Operator
repository: https://helm.ngc.nvidia.com/nvidia
chart: network-operator
version: 26.4.1
# An upgrade may go to the next line only.
release_lines: ["24.7", "24.10", "25.1", "25.4", "25.7", "25.10", "26.1", "26.4", "26.7"]
release: network-operator
namespace: nvidia-network-operator
namespace_labels:
  pod-security.kubernetes.io/enforce: privileged
policies:
  - [mellanox.com/v1alpha1, NicClusterPolicy]
# Kinds that are deleted, in this order, when they carry our label and are no longer wanted.
kinds:
  - [mellanox.com/v1alpha1, MacvlanNetwork]
  - [mellanox.com/v1alpha1, IPoIBNetwork]
  - [mellanox.com/v1alpha1, HostDeviceNetwork]
  - [sriovnetwork.openshift.io/v1, SriovNetwork]
  - [sriovnetwork.openshift.io/v1, SriovIBNetwork]
  - [sriovnetwork.openshift.io/v1, SriovNetworkNodePolicy]
  - [sriovnetwork.openshift.io/v1, SriovNetworkPoolConfig]
  - [nv-ipam.nvidia.com/v1alpha1, IPPool]
  - [mellanox.com/v1alpha1, NicNodePolicy]
  - [mellanox.com/v1alpha1, NicClusterPolicy]
  - [v1, Secret]
  - [v1, ConfigMap]
# The role's variables that go into its custom resources as they are.
overrides: [policy]

# From hack/release.yaml. Since this release, every image but the driver is tagged network-operator-v<release>.
one_tag_from: "25.7"
image_repository: nvcr.io/nvidia/mellanox
images:
  ofedDriver: doca-driver
  rdmaSharedDevicePlugin: k8s-rdma-shared-dev-plugin
  sriovDevicePlugin: sriov-network-device-plugin
  multus: multus-cni
  cniPlugins: plugins
  ipoib: ipoib-cni
  nvIpam: nvidia-k8s-ipam
ofed_versions:
  26.4.1: doca3.4.1-26.04-1.1.0.0-1

# Before this release, nv-ipam gives nodes blocks that are wholly excluded (Mellanox/nvidia-k8s-ipam 38e18b6), and the
# shared device plugin is not restarted for a new configuration.
rails_from: "26.1"

pci_vendor: 15b3
shared_devices: {resource: rdma_shared_device_a, pods: 63}

# Where k3s looks for CNI plugins while it runs its own Flannel (docs.k3s.io/networking/multus-ipams). With any other
# network it leaves containerd's defaults, which are the chart's.
k3s_cni:
  networks: /var/lib/rancher/k3s/agent/etc/cni/net.d
  programs: /var/lib/rancher/k3s/data/cni
  # The first releases with that folder. Earlier ones use one that each upgrade replaces.
  fixed_from: [1.28.15, 1.29.10, 1.30.6, 1.31.2]
