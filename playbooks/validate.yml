---
- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: stages/identity.yml

- name: Validate the hosts outside Kubernetes
  ansible.builtin.import_playbook: stages/test_hosts.yml

- name: Validate the clusters
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters') }}"
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Validate, and go on to the report whatever comes of it
      when: lookup('accel.fleet.rollout', 'failure') | length == 0
      block:
        - name: Run the tests
          ansible.builtin.import_role:
            name: accel.fleet.accel_validate
      rescue:
        - name: Keep the failure for the exit status
          ansible.builtin.import_tasks: stages/tasks/record_failure.yml

- name: Report
  ansible.builtin.import_playbook: report.yml
  vars:
    __accel_validating: true

- name: Set the hosts' exit status
  hosts: accel_nodes
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Fail if their tests found anything, or nothing was tested  # noqa: run-once[task]
      accel.fleet.accel_validate_hosts:
        step: verdict
      run_once: true
      delegate_to: localhost
