---
# The rescue of a survey of hosts. It is delegated, since the cause may be a variable of the host's connection.
- name: Keep the cause
  accel.fleet.accel_rollout:
    step: record_error
    reason: "{{ ansible_failed_result.msg }}"
  delegate_to: localhost
  become: false
