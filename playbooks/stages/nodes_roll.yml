---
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
