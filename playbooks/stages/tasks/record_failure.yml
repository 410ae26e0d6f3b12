---
# The rescue of every cluster stage: mark the cluster as failed, with the failed task's message as the reason.
# __accel_kept holds the other fields of its row in the closing table, if the stage has any to keep.
- name: Record the failure
  ansible.builtin.set_fact:
    __accel_status: "{{ __accel_kept | default({}) | combine(__failed) }}"
  vars:
    __failed: {state: failed, reason: "{{ ansible_failed_result.msg }}"}
