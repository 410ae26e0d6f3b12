---
- name: Survey the fleet
  ansible.builtin.import_playbook: stages/survey.yml

- name: Write the report
  ansible.builtin.import_playbook: stages/report.yml

- name: Set the exit status
  hosts: accel_clusters
  become: false
  gather_facts: false
  tasks:
    - name: Fail where validation or quarantine did
      ansible.builtin.fail:
        msg: "{{ lookup('accel.fleet.rollout', 'failure') }}"
      delegate_to: localhost
      when: lookup('accel.fleet.rollout', 'failure') | length > 0
