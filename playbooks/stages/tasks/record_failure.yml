---
# The rescue of every cluster stage: mark the cluster as failed, with the failed task's message as the reason.
- name: Record the failure
  accel.fleet.accel_rollout:
    step: record_failure
    reason: "{{ ansible_failed_result.msg }}"
