---
# A bare node and a cluster for each control machine.
machines:
  gpu-oldest: {type: pcie-h100, cluster: oldest}
  gpu-newest: {type: pcie-h100, cluster: newest}
clusters:
  oldest: {helm: 3}
  newest: {helm: 4}
vars:
  accel_pools: [{name: production, select: {model: h100}}]
  accel_teams: [{name: vision, pools: {production: 1}}]
