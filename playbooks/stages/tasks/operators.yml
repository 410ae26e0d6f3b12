---
- name: Give the cluster the operators that it needs
  when: lookup('accel.fleet.rollout', 'proceed')
  block:
    - name: Survey the cluster
      accel.fleet.accel_cluster_facts:

    - name: Find the hardware first where the Node objects do not tell it
      when: ansible_facts.fleet_cluster.discover_first
      block:
        - name: Run feature discovery
          ansible.builtin.include_role:
            name: accel.fleet.feature_discovery

        - name: Survey the cluster again
          accel.fleet.accel_cluster_facts:
            again: true

    # Loop over positions, to keep each cluster's order: Ansible merges equal includes of several hosts, which
    # would reorder a loop over names.
    - name: Take the operators in their order
      ansible.builtin.include_tasks: operator.yml
      loop: "{{ range(ansible_facts.fleet_cluster.agenda | length) | list }}"
      loop_control:
        loop_var: __accel_step

    - name: Put the operators' outcome in the cluster's row
      accel.fleet.accel_rollout:
        step: record
        row: "{{ ansible_facts.fleet_cluster.status }}"
  rescue:
    - name: Record the failure
      ansible.builtin.import_tasks: record_failure.yml
