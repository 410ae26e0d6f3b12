---
- name: Share the GPUs
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Share what is declared
      when:
        - accel_pools is defined or gpu_pools_state is defined
        - lookup('accel.fleet.rollout', 'proceed')
      block:
        - name: Make the pools and teams
          ansible.builtin.include_role:
            name: accel.fleet.gpu_pools

        - name: Record the outcome
          ansible.builtin.include_tasks: tasks/record.yml
          vars:
            __accel_pending: "{{ gpu_pools_result.pending }}"
      rescue:
        - name: Record the failure
          ansible.builtin.set_fact:
            __accel_status: "{{ __accel_status | default({}) | combine(__failed) }}"
          vars:
            __failed: {state: failed, reason: "{{ ansible_failed_result.msg }}"}
