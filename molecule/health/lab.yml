---
# Eight H100 nodes: three reached over SSH, and five that only the cluster knows.
machines:
  gpu-1: {type: hgx-h100, cluster: lab}
  gpu-2: {type: hgx-h100, cluster: lab}
  gpu-3: {type: hgx-h100, cluster: lab}
clusters:
  lab:
    nodes:
      - {name: cpu}
      - {name: far, count: 5, accelerator: h100, gpus: 8, nics: 8}
vars:
  accel_max_unavailable: 3
