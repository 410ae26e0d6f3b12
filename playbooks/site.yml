---
# Hosts, operators and pools. Every refusal comes before the first change, and the run ends with a table.
- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: stages/identity.yml
  tags: [operators, pools, fabric]

- name: Check the clusters
  ansible.builtin.import_playbook: stages/operators_preflight.yml
  tags: operators

- name: Check the pools and teams
  ansible.builtin.import_playbook: stages/pools_preflight.yml
  tags: pools

- name: Check the fabric's settings
  ansible.builtin.import_playbook: stages/fabric_preflight.yml
  tags: fabric

- name: Stop if a cluster was refused
  ansible.builtin.import_playbook: stages/gate.yml
  tags: always

- name: Converge the nodes
  ansible.builtin.import_playbook: stages/nodes.yml
  tags: nodes

- name: Fit the GPUs into Slurm
  ansible.builtin.import_playbook: stages/slurm.yml
  tags: slurm

- name: Converge the operators
  ansible.builtin.import_playbook: stages/operators.yml
  tags: operators

- name: Share the GPUs
  ansible.builtin.import_playbook: stages/pools.yml
  tags: pools

- name: Compose the GPUs
  ansible.builtin.import_playbook: stages/fabric.yml
  tags: fabric

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
