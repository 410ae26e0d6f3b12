---
# Collect the data for the report. A host or cluster that does not answer gets a line in it, and the run goes on.
- name: Check the hosts
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Check health and drift
      accel.fleet.accel_health:
        drift: true
      register: __accel_health
      ignore_errors: true
      ignore_unreachable: true
      when: not accel_snapshot | default('')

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

        - name: Quarantine failed nodes and release healthy ones
          accel.fleet.accel_quarantine:
          register: __accel_quarantine
          ignore_errors: true
          when: accel_quarantine | default('', true) | trim | length > 0

        - name: Read the pools and teams
          accel.fleet.accel_pools_info:
          register: __accel_pools_info
          ignore_errors: true
          when: __accel_cluster_health is succeeded
