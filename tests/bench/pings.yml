---
- name: The floor under any play with two remote executions
  hosts: accel_nodes
  become: true
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:

    - name: Ping again
      ansible.builtin.ping:
