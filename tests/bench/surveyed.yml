---
- name: Stand in for the survey
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fill the ledger
      fill_ledger:
        snapshot: "{{ accel_report_dir }}/surveyed.json"

- name: Write the report
  ansible.builtin.import_playbook: ../../playbooks/stages/report.yml
