---
# Not `connection: local`: the hosts that are asked would inherit it.
- name: Check that each cluster is the right one
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters') }}"
  become: false
  gather_facts: false
  tasks:
    - name: Refuse a cluster that the inventory's hosts are not in
      block:
        - name: Choose hosts by which to know the cluster
          accel.fleet.accel_cluster_identity:
          register: __accel_identity

        - name: Read those hosts' identities
          ansible.builtin.raw: "{{ __accel_identity.question }}"
          delegate_to: "{{ item }}"
          loop: "{{ __accel_identity.hosts }}"
          register: __accel_identity_answers
          timeout: 60
          check_mode: false
          changed_when: false
          ignore_errors: true
          ignore_unreachable: true

        - name: Find those hosts among the cluster's Nodes
          accel.fleet.accel_cluster_identity:
            answers: "{{ __accel_identity_answers.results }}"
          when: __accel_identity.hosts | length > 0
      rescue:
        - name: Record the refusal
          ansible.builtin.import_tasks: tasks/record_failure.yml
