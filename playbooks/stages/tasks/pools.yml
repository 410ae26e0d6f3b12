---
- name: Share what is declared
  when:
    - accel_pools is defined or gpu_pools_state is defined or accel_queues is defined or kueue_state is defined
    - lookup('accel.fleet.rollout', 'proceed')
  block:
    - name: Install Kueue for the queues
      when: accel_queues is defined or kueue_state is defined
      accel.fleet.accel_operator:
        name: kueue
        only: present
      register: __accel_kueue

    - name: Make the pools and teams
      ansible.builtin.include_role:
        name: accel.fleet.gpu_pools

    - name: Remove Kueue after the queues
      when: accel_queues is defined or kueue_state is defined
      accel.fleet.accel_operator:
        name: kueue
        only: absent

    - name: Put the pools' outcome in the cluster's row
      accel.fleet.accel_rollout:
        step: record
        pending: "{{ gpu_pools_result.pending + __accel_kueue.pending | default([]) }}"
        reason: "{{ gpu_pools_result.without_rdma | default([]) | join(' ') }}"
  rescue:
    - name: Record the failure
      ansible.builtin.import_tasks: record_failure.yml
