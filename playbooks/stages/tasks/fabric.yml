---
- name: Compose where a fabric is configured
  when:
    - gpu_fabric_url is defined
    - lookup('accel.fleet.rollout', 'proceed')
  block:
    - name: Attach and detach GPUs
      ansible.builtin.include_role:
        name: accel.fleet.gpu_fabric

    - name: Put the moves' outcome in the cluster's row
      accel.fleet.accel_rollout:
        step: record
        pending: "{{ gpu_fabric_result.pending | default([]) }}"
  rescue:
    - name: Record the failure
      ansible.builtin.import_tasks: record_failure.yml
