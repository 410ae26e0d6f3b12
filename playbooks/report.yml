---
- name: Survey the fleet
  ansible.builtin.import_playbook: stages/survey.yml

- name: Write the report
  ansible.builtin.import_playbook: stages/report.yml

- name: Set the exit status
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Fail where validation or quarantine did
      accel.fleet.accel_rollout:
        step: result
