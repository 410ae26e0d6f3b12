---
- name: Plan
  accel.fleet.accel_rollout:
    step: plan
    operation: "{{ accel_node_operation }}"
