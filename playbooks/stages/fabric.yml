---
# Not `connection: local`: some of the role's tasks are delegated to the nodes' hosts, which would inherit it.
- name: Compose the GPUs
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters') }}"
  become: false
  gather_facts: false
  tasks:
    - name: Compose where a fabric is configured
      when:
        - gpu_fabric_url is defined
        - lookup('accel.fleet.rollout', 'proceed')
      block:
        - name: Attach and detach GPUs
          ansible.builtin.include_role:
            name: accel.fleet.gpu_fabric

        - name: Record the outcome
          accel.fleet.accel_rollout:
            step: record
            pending: "{{ gpu_fabric_result.pending | default([]) }}"
      rescue:
        - name: Record the failure
          ansible.builtin.import_tasks: tasks/record_failure.yml
