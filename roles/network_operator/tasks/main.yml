---
- name: Converge NVIDIA's Network Operator
  accel.fleet.accel_operator:
    name: network_operator
