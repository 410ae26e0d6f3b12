---
- name: Converge Node Feature Discovery
  accel.fleet.accel_operator:
    name: feature_discovery
