---
# Real Slurm: a controller, and two nodes on different leaves. Each has its own copy of Slurm's files.
machines:
  head: {type: cpu, slurm: controller}
  gpu-1: {type: pcie-h100, gpus: 2, nic: connectx-7, nics: 2, tools: [ibsim], slurm: node}
  gpu-2: {type: pcie-h100, gpus: 2, nic: connectx-7, nics: 2, tools: [ibsim], slurm: node, os: rocky-9, leaves: 1}
vars:
  accel_slurm_controller: head
  accel_driver_version: "580.105.08"
  accel_rdma_stack: inbox
  accel_watch: true
  accel_watch_interval: 10
  accel_health_timeout: 10
  accel_ready_timeout: 90
