---
- name: Converge NVIDIA's GPU Operator
  accel.fleet.accel_operator:
    name: gpu_operator
