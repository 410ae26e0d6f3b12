---
# The operators that each cluster of accel_clusters needs. No SSH is used.
- name: Check the clusters
  ansible.builtin.import_playbook: stages/operators_preflight.yml
  tags: operators

- name: Stop if a cluster was refused
  ansible.builtin.import_playbook: stages/gate.yml
  tags: always

- name: Converge the operators
  ansible.builtin.import_playbook: stages/operators.yml
  tags: operators

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
