---
- name: Converge Kueue
  accel.fleet.accel_operator:
    name: kueue
