---
# Node objects only: no host is reached over SSH, so the operators bring the drivers.
machines: {}
clusters:
  lab:
    users: {alice: [vision], bob: [], carol: []}
    nodes:
      - {name: cpu}
      - {name: h100, count: 4, accelerator: h100, gpus: 8, nics: 8}
      - {name: gaudi, accelerator: gaudi3, gpus: 8}
      - {name: a100, accelerator: a100, gpus: 2}
      - {name: l4, accelerator: l4, gpus: 2}
      - {name: rack-1, accelerator: gb200, gpus: 4, clique: 7b968a6d-0000-4000-8000-000000000001.1}
      - {name: rack-2, accelerator: gb200, gpus: 4, clique: 7b968a6d-0000-4000-8000-000000000002.1}
      - {name: rack-3, accelerator: gb200, gpus: 4, clique: 7b968a6d-0000-4000-8000-000000000001.1}
      - {name: rack-4, accelerator: gb200, gpus: 4, clique: 7b968a6d-0000-4000-8000-000000000002.1}
vars:
  accel_pools:
    - {name: production, select: {model: h100, rdma: true}}
    - {name: experimental, borrows: production}
    - {name: gaudi, select: {vendor: intel}}
    - {name: racks, select: {expression: "nvlink && nvlink_domain != name"}, taint: true}
    - {name: small, select: {model: a100}, mig: balanced}
    - {name: notebooks, select: {model: l4}, time_slices: 4}
  accel_teams:
    - {name: vision, groups: [vision], pools: {production: 32, experimental: 16}, default_pool: production}
    - {name: speech, users: [bob], pools: {gaudi: 4, experimental: 32}, default_pool: gaudi}
    - name: carol
      users: [carol]
      pools: {racks: 16, small: {1g.10gb: 2, 3g.40gb: 1}, notebooks: 4}
      default_pool: racks
  network_operator_networks:
    - {name: fabric, type: ipoib, interface: ib0, subnet: 192.168.0.0/16}
  nodewright_state: absent
