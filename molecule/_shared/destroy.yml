---
- name: Remove the scenario's lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the lab
      ansible.builtin.command:
        chdir: "{{ playbook_dir }}/../.."
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - tests.lab
          - down
          - --name=molecule-{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}
      changed_when: true
