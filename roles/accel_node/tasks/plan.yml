---
- name: Find what differs on each host
  accel.fleet.accel_rollout:
    step: plan
    operation: "{{ accel_node_operation }}"
