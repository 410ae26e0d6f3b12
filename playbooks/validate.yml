---
- name: Validate the clusters
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters') }}"
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Validate, and go on to the report whatever comes of it
      block:
        - name: Run the tests
          ansible.builtin.import_role:
            name: accel.fleet.accel_validate
      rescue:
        - name: Keep the failure for the exit status
          ansible.builtin.set_fact:
            __accel_validate_failure: "{{ ansible_failed_result.msg }}"

- name: Report
  ansible.builtin.import_playbook: report.yml
