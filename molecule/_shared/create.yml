---
- name: Start the scenario's lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the lab
      ansible.builtin.command:
        chdir: "{{ playbook_dir }}/../.."
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - tests.lab
          - up
          - "{{ lookup('env', 'MOLECULE_SCENARIO_DIRECTORY') }}/lab.yml"
          - --name=molecule-{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}
      changed_when: true
