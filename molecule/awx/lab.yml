---
# One Node for each of three slices, a host in no cluster, and a Gaudi node for the BMC's credential.
machines:
  gpu-1: {type: pcie-h100, cluster: lab}
  gpu-2: {type: pcie-h100, cluster: lab}
  gpu-3: {type: pcie-h100, cluster: lab}
  solo: {type: pcie-h100}
clusters:
  lab:
    nodes: [{name: gaudi, accelerator: gaudi3, gpus: 8}]
vars:
  accel_driver_version: 570
  nodewright_state: absent
  gaudi_operator_bmc:
    kind: Secret
    servers: [{node: gaudi, hostname: bmc.example.com}]
