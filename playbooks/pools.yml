---
# The pools of accel_pools and the teams of accel_teams, on every cluster of accel_clusters.
- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: stages/identity.yml
  tags: pools

- name: Check the pools and teams
  ansible.builtin.import_playbook: stages/pools_preflight.yml
  tags: pools

- name: Stop if a cluster was refused
  ansible.builtin.import_playbook: stages/gate.yml
  tags: always

- name: Hold the clusters against the saved plan
  ansible.builtin.import_playbook: stages/plan_check.yml
  vars:
    __accel_stages: [pools]

- name: Share the GPUs
  ansible.builtin.import_playbook: stages/pools.yml
  tags: pools

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
