---
- name: Converge the Intel Gaudi Base Operator
  accel.fleet.accel_operator:
    name: gaudi_operator
