---
# Accept a rack: health, cables and firmware, the tests, health again, and a sheet for each node.
# With --tags cabling it checks the cables alone, and tests nothing.
- name: Check the variables
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes:accel_clusters') }}"
  become: false
  gather_facts: false
  any_errors_fatal: true
  tags: always
  tasks:
    - name: Refuse bad variables before anything is tested
      accel.fleet.accel_accept:
        step: check
      delegate_to: localhost

- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: stages/identity.yml
  tags: cabling

- name: Read the hosts before the tests
  hosts: accel_nodes
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: cabling
  tasks:
    - name: Ask the host
      block:
        - name: Read its health, counters, cables and BMC
          accel.fleet.accel_accept:
            step: look
      rescue:
        - name: Go on without it
          ansible.builtin.import_tasks: stages/tasks/record_error.yml

    - name: Judge the cabling  # noqa: run-once[task]
      accel.fleet.accel_accept:
        step: cables
      run_once: true
      delegate_to: localhost
      become: false

- name: Label the Nodes
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tags: cabling
  tasks:
    - name: Label, and go on whatever comes of it
      when: lookup('accel.fleet.rollout', 'failure') | length == 0
      block:
        - name: Label the Nodes with their group of leaves
          accel.fleet.accel_accept:
            step: label
      rescue:
        - name: Keep the failure for the exit status
          ansible.builtin.import_tasks: stages/tasks/record_failure.yml

- name: Save what a resumed run needs
  hosts: accel_nodes
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Save the counters  # noqa: run-once[task]
      accel.fleet.accel_accept:
        step: keep_counters
      run_once: true
      delegate_to: localhost

- name: Test the hosts outside Kubernetes
  ansible.builtin.import_playbook: stages/test_hosts.yml

- name: Test the clusters
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Test, and go on to the sheets whatever comes of it
      when: lookup('accel.fleet.rollout', 'failure') | length == 0
      block:
        - name: Run the tests as Jobs
          accel.fleet.accel_accept:
            step: test
      rescue:
        - name: Keep the failure for the exit status
          ansible.builtin.import_tasks: stages/tasks/record_failure.yml

- name: Read the hosts after the tests
  ansible.builtin.import_playbook: stages/survey.yml
  vars:
    __accel_accepting: true

- name: Fill the sheets in
  hosts: accel_nodes:accel_clusters
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Write a sheet for each node  # noqa: run-once[task]
      accel.fleet.accel_accept:
        step: sheets
      run_once: true
      delegate_to: localhost

- name: Write the report
  ansible.builtin.import_playbook: stages/report.yml

- name: Set the exit status
  hosts: accel_nodes:accel_clusters
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: always
  tasks:
    - name: Fail where a cluster did
      ansible.builtin.fail:
        msg: "{{ lookup('accel.fleet.rollout', 'failure') }}"
      delegate_to: localhost
      when: lookup('accel.fleet.rollout', 'failure') | length > 0

    - name: Fail unless every sheet has passed  # noqa: run-once[task]
      accel.fleet.accel_accept:
        step: verdict
      run_once: true
      delegate_to: localhost
