---
# The lab that inventories/lab serves.
machines:
  gpu-1: {type: hgx-h100, cluster: lab}
  gpu-2: {type: hgx-h100, cluster: lab}
  cpu-1: {type: cpu, cluster: lab}
clusters:
  lab: {}
