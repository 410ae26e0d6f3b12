---
# One fleet: two nodes with real kubelets, one that only its cluster knows, and two in a real Slurm.
machines:
  kube-1: {type: hgx-h100, cluster: lab, nics: 0}
  kube-2: {type: pcie-h100, gpus: 2, cluster: lab, vars: {accel_watch: true, accel_watch_interval: 10}}
  slurm-1: {type: pcie-h100, gpus: 2, slurm: controller}
  slurm-2: {type: pcie-h100, gpus: 2, slurm: node, tools: [mpi], vars: {accel_watch: true, accel_power_limit: 300}}
clusters:
  lab:
    nodes:
      - {name: cpu}
      - {name: far, accelerator: h100, gpus: 8}
vars:
  nodewright_state: absent
  accel_driver_version: "580.105.08"
  accel_slurm_controller: slurm-1
  accel_validate_path: [/opt/nccl-tests]
  accel_ready_timeout: 180
  accel_lease_seconds: 15
