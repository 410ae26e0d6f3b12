---
- name: Share the GPUs
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Make the pools, teams and queues
      ansible.builtin.import_tasks: tasks/pools.yml
