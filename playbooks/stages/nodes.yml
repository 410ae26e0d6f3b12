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

- name: Prepare the nodes that have work
  hosts: "{{ lookup('accel.fleet.rollout', 'unfinished') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Stage and schedule
      ansible.builtin.import_role:
        name: accel.fleet.accel_node
        tasks_from: prepare
        rolespec_validate: false

- name: Roll through the nodes that need a restart or a reboot
  hosts: "{{ lookup('accel.fleet.rollout', 'hosts') }}"
  serial: "{{ lookup('accel.fleet.rollout', 'serial') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Take this batch's turn
      ansible.builtin.import_role:
        name: accel.fleet.accel_node
        tasks_from: batch
        rolespec_validate: false

- name: Prove the rails
  hosts: "{{ lookup('accel.fleet.rollout', 'rails') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Try each rail against its peers
      ansible.builtin.import_role:
        name: accel.fleet.accel_node
        tasks_from: prove
        rolespec_validate: false
