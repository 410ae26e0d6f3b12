---
- name: Apply what disturbs nothing, and download the rest
  accel.fleet.accel_rollout:
    step: stage
    operation: "{{ accel_node_operation }}"

- name: Arrange the batches  # noqa: run-once[task] (the plan refuses the free strategy)
  accel.fleet.accel_rollout:
    step: schedule
  run_once: true
