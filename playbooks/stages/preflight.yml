---
- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: identity.yml
  tags: [operators, pools, fabric]

- name: Check the clusters
  ansible.builtin.import_playbook: operators_preflight.yml
  tags: operators

- name: Check the pools and teams
  ansible.builtin.import_playbook: pools_preflight.yml
  tags: pools

- name: Check the fabric's settings
  ansible.builtin.import_playbook: fabric_preflight.yml
  tags: fabric

- name: Stop if a cluster was refused
  ansible.builtin.import_playbook: gate.yml
  tags: always
