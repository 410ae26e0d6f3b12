---
- name: Apply what disturbs nothing, and download the rest
  accel.fleet.accel_rollout:
    step: stage
    operation: "{{ accel_node_operation }}"

- name: Arrange the batches
  accel.fleet.accel_rollout:
    step: schedule
