---
- name: Converge Nodewright
  accel.fleet.accel_operator:
    name: nodewright
