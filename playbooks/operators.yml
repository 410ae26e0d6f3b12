---
# The operators that each cluster of accel_clusters needs. It needs no SSH.
- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: stages/identity.yml
  tags: operators

- name: Check the clusters
  ansible.builtin.import_playbook: stages/operators_preflight.yml
  tags: operators

- name: Stop if a cluster was refused
  ansible.builtin.import_playbook: stages/gate.yml
  tags: always

- name: Hold the clusters against the saved plan
  ansible.builtin.import_playbook: stages/plan_check.yml
  vars:
    __accel_stages: [operators]

- name: Converge the operators
  ansible.builtin.import_playbook: stages/operators.yml
  tags: operators

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
