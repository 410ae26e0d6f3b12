---
# The second lab of this scenario, which its tests start and remove.
machines: {}
clusters:
  eks: {shape: eks, nodes: &nodes [{name: cpu}, {name: gpu, accelerator: h100, gpus: 8}]}
  gke: {shape: gke, nodes: *nodes}
  aks: {shape: aks, nodes: *nodes}
  rke2: {shape: rke2, nodes: *nodes}
vars:
  accel_reboot: auto
