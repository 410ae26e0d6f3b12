---
- name: Plan the nodes
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Give every host a row
      block:
        - name: Plan on all hosts
          ansible.builtin.import_role:
            name: accel.fleet.accel_node
            tasks_from: plan
            rolespec_validate: false
      rescue:
        # Delegated, since the cause may be a variable of the host's connection.
        - name: Keep why the plan could not start
          accel.fleet.accel_rollout:
            step: plan_failed
            reason: "{{ ansible_failed_result.msg }}"
          delegate_to: localhost
          become: false
