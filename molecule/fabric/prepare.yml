---
- name: Withhold one machine
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take it out of the cluster and the inventory
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", "{{ playbook_dir }}/latecomer.py", molecule-fabric]
      environment:
        PYTHONPATH: "{{ playbook_dir }}/../.."
      changed_when: true
