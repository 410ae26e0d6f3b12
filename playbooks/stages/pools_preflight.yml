---
- name: Check the pools and teams
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters') }}"
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Check what is declared
      when: accel_pools is defined or accel_teams is defined or accel_queues is defined or kueue_state is defined
      block:
        - name: Check the pools and teams against the cluster
          ansible.builtin.include_role:
            name: accel.fleet.gpu_pools
          vars:
            __gpu_pools_preflight: true

        - name: Check Kueue's chart and values
          when: accel_queues is defined or kueue_state is defined
          accel.fleet.accel_operator:
            name: kueue
            only: preflight
      rescue:
        - name: Record the refusal
          ansible.builtin.import_tasks: tasks/record_failure.yml
