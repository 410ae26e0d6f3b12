---
# Ten H100 nodes: two reached over SSH, and eight that only the cluster knows.
machines:
  gpu-1: {type: hgx-h100, cluster: lab}
  gpu-2: {type: hgx-h100, cluster: lab}
clusters:
  lab:
    nodes:
      - {name: cpu}
      - {name: far, count: 8, accelerator: h100, gpus: 8, nics: 8}
vars:
  nodewright_state: absent
