---
# The lab that inventories/lab serves.
machines:
  gpu-1: {type: hgx-h100, cluster: lab}
  gpu-2: {type: hgx-h100, cluster: lab}
  cpu-1: {type: cpu, cluster: lab}
clusters:
  lab: {users: {alice: []}}
vars:
  accel_pools:
    - {name: production, select: {model: h100}}
    - {name: experimental, borrows: production}
  accel_teams:
    - {name: vision, users: [alice], pools: {production: 8, experimental: 8}, default_pool: production}
