---
# Not `connection: local`: some of the role's tasks are delegated to the nodes' hosts, which would inherit it.
- name: Compose the GPUs
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters') }}"
  become: false
  gather_facts: false
  tasks:
    - name: Move the fabric's GPUs
      ansible.builtin.import_tasks: tasks/fabric.yml
