---
machines:
  gpu-1: {type: pcie-h100, cluster: lab}
  gpu-2: {type: pcie-h100, cluster: lab}
  gpu-3: {type: pcie-h100, cluster: lab}
  gpu-4: {type: pcie-h100, cluster: lab}
  gpu-5: {type: pcie-h100, cluster: lab}
  gpu-6: {type: pcie-h100, cluster: lab}
  gpu-7: {type: pcie-h100, cluster: lab}
  gpu-8: {type: pcie-h100, cluster: lab}
clusters:
  lab: {}
vars:
  accel_driver_version: 570
  accel_max_unavailable: 100%
