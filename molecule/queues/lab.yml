---
# Sixteen GPUs under two groups of leaves. By name, the nodes alternate between them.
machines: {}
clusters:
  lab:
    users: {alice: [vision], bob: []}
    nodes:
      - {name: cpu}
      - {name: gpu-1, accelerator: h100, gpus: 4, labels: {accel.fleet/leaves: east}}
      - {name: gpu-2, accelerator: h100, gpus: 4, labels: {accel.fleet/leaves: west}}
      - {name: gpu-3, accelerator: h100, gpus: 4, labels: {accel.fleet/leaves: east}}
      - {name: gpu-4, accelerator: h100, gpus: 4, labels: {accel.fleet/leaves: west}}
vars:
  accel_queues: true
  accel_pools:
    - {name: production, select: {model: h100}}
    - {name: experimental, borrows: production}
  accel_teams:
    - {name: vision, groups: [vision], pools: {production: 16}}
    - {name: speech, users: [bob], pools: {production: 12, experimental: 16}, default_pool: production}
  nodewright_state: absent
