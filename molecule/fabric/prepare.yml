---
- name: Withhold one machine
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take it out of the cluster and the inventory
      ansible.builtin.command:
        chdir: "{{ playbook_dir }}/../.."
        argv: ["{{ ansible_playbook_python }}", -m, molecule.fabric.latecomer, molecule-fabric]
      changed_when: true
