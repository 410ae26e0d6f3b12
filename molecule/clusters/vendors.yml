---
- name: Run each vendor's role, whether or not the one before it fails
  hosts: accel_clusters
  connection: local
  gather_facts: false
  tasks:
    - name: Converge an operator
      accel.fleet.accel_operator:
        name: "{{ item }}"
      loop: [gpu_operator, gaudi_operator, amd_operator]
      register: outcome
      ignore_errors: true

    - name: Keep each one's message
      ansible.builtin.copy:
        content: "{{ dict(outcome.results | map(attribute='item') | zip(messages)) | to_json }}"
        dest: "{{ folder }}/{{ inventory_hostname }}.json"
        mode: "0600"
      vars:
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
        messages: "{{ outcome.results | map(attribute='msg', default='') }}"
