---
- name: Converge AMD's GPU Operator
  accel.fleet.accel_operator:
    name: amd_operator
