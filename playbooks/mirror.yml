---
# Lists every package, key, chart and image that this fleet needs, for an air-gapped site's mirror. It changes nothing.
# A host or cluster that fails is a gap in the list, and the last play names it.
- name: Ask the hosts
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Ask the host
      block:
        - name: Resolve the recipe
          accel.fleet.accel_mirror_list:
            step: host
          ignore_unreachable: true
      rescue:
        - name: Go on without it
          ansible.builtin.import_tasks: stages/tasks/record_error.yml

- name: Ask the clusters
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Resolve the operators  # noqa: ignore-errors (the ledger keeps the failure)
      accel.fleet.accel_mirror_list:
        step: cluster
      ignore_errors: true

- name: List what a mirror needs
  hosts: accel_nodes:accel_clusters
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    # Delegated, so that the first host's connection variables are not needed.
    - name: Write the lists  # noqa: run-once[task]
      accel.fleet.accel_mirror_list:
        step: write
      run_once: true
      delegate_to: localhost
