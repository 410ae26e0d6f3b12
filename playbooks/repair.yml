---
# Take each failed node out, collect its evidence, apply the least remedy, retest it, and return it or hand it over.
- name: Check the variables
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes:accel_clusters') }}"
  become: false
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Refuse bad variables before anything changes
      accel.fleet.accel_repair:
        step: check
      delegate_to: localhost

- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: stages/identity.yml

- name: Check the hosts
  hosts: accel_nodes
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Ask the host
      block:
        - name: Check its health, and find its Node
          accel.fleet.accel_repair:
            step: look
      rescue:
        - name: Go on without it
          ansible.builtin.import_tasks: stages/tasks/record_error.yml

- name: Check the clusters
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Read the Nodes  # noqa: ignore-errors (its row says why)
      accel.fleet.accel_cluster_health:
      ignore_errors: true

- name: Find the nodes that may need a repair
  hosts: accel_nodes:accel_clusters
  become: false
  gather_facts: false
  any_errors_fatal: true
  strategy: ansible.builtin.linear
  tasks:
    - name: Pick the nodes that have failed, or are in repair  # noqa: run-once[task]
      accel.fleet.accel_repair:
        step: choose
      run_once: true
      delegate_to: localhost

- name: Choose the remedies
  hosts: "{{ lookup('accel.fleet.rollout', 'suspects') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Choose each node's remedy
      accel.fleet.accel_repair:
        step: examine

    - name: Stop if much of the fleet has failed  # noqa: run-once[task]
      accel.fleet.accel_repair:
        step: count
      run_once: true
      delegate_to: localhost
      become: false

- name: Set the failed nodes aside
  hosts: "{{ lookup('accel.fleet.rollout', 'suspects') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Stop new work, and collect the evidence
      accel.fleet.accel_repair:
        step: hold

    - name: Put the failed nodes in batches  # noqa: run-once[task]
      accel.fleet.accel_repair:
        step: arrange
      run_once: true
      delegate_to: localhost
      become: false

- name: Repair
  hosts: "{{ lookup('accel.fleet.rollout', 'hosts') }}"
  serial: "{{ lookup('accel.fleet.rollout', 'serial') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Drain, remedy, retest and return
      accel.fleet.accel_repair:
        step: mend

- name: Tell Slurm of the hosts that are down
  hosts: "{{ lookup('accel.fleet.rollout', 'relays') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Give Slurm their reasons  # noqa: ignore-errors (they stay drained in any case)
      accel.fleet.accel_repair:
        step: relay
      ignore_errors: true
      ignore_unreachable: true

- name: Summary
  hosts: accel_nodes:accel_clusters
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Print the table, and fail if a person is needed  # noqa: run-once[task]
      accel.fleet.accel_repair:
        step: table
      run_once: true
      delegate_to: localhost
