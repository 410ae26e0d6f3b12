---
- name: Converge the operators
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Converge each operator that the cluster needs
      ansible.builtin.import_tasks: tasks/operators.yml
