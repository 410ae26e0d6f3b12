---
requires_ansible: ">=2.16.0"
action_groups:
  node:
    - accel_apply
    - accel_driver
    - accel_gpu
    - accel_rails
    - accel_rdma
    - accel_runtime
    - accel_tuning
