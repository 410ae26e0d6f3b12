---
# Collect the data for the report. A host or cluster that does not answer gets a line in it, and the run goes on.
- name: Check the hosts
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Ask the host
      when: not accel_snapshot | default('')
      block:
        - name: Check health and drift
          accel.fleet.accel_health:
            drift: "{{ not __accel_accepting | default(false) }}"
            offers: true
          ignore_unreachable: true
      rescue:
        - name: Go on without it
          ansible.builtin.import_tasks: tasks/record_error.yml

- name: Check the clusters
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Ask the cluster
      when: not accel_snapshot | default('')
      block:
        - name: Read the Nodes
          accel.fleet.accel_cluster_health:
          register: __accel_cluster_health
          ignore_errors: true

        - name: Keep the cause, since the task may never have started
          accel.fleet.accel_rollout:
            step: record_error
            reason: "{{ __accel_cluster_health.msg }}"
          delegate_to: localhost
          when: __accel_cluster_health is failed

        - name: Quarantine, and go on to the report whatever comes of it
          when: accel_quarantine | default('', true) | trim | length > 0
          block:
            - name: Quarantine failed nodes and release healthy ones
              accel.fleet.accel_quarantine:
          rescue:
            - name: Keep the failure for the exit status
              ansible.builtin.import_tasks: tasks/record_failure.yml
              delegate_to: localhost

        - name: Read the pools and teams  # noqa: ignore-errors (the report goes on without it)
          accel.fleet.accel_pools_info:
          ignore_errors: true
          when: __accel_cluster_health is succeeded

- name: Quarantine in Slurm
  hosts: "{{ lookup('accel.fleet.rollout', 'surveyed_in_slurm') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Drain failed nodes and resume healthy ones  # noqa: ignore-errors (the report says what was not done)
      accel.fleet.accel_quarantine:
        slurm: true
      when: accel_quarantine | default('', true) | trim | length > 0
      ignore_errors: true
      ignore_unreachable: true
