---
machines:
  gpu-1: {type: pcie-h100, gpus: 2, cluster: lab}
  gpu-2: {type: pcie-h100, gpus: 3, cluster: lab}  # withheld until a test adds it
clusters:
  lab:
    nodes: [{name: cpu}]
    users: {alice: []}
vars:
  accel_pools: [{name: production, select: {vendor: nvidia}}]
  accel_teams: [{name: vision, users: [alice], pools: {production: 6}}]
  nodewright_state: absent
