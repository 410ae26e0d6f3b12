---
# Hosts, operators and pools. Every refusal comes before the first change, and the run ends with a table.
- name: Make every refusal of the clusters
  ansible.builtin.import_playbook: stages/preflight.yml

- name: Plan the nodes
  ansible.builtin.import_playbook: stages/nodes_plan.yml
  tags: nodes

- name: Hold the clusters against the saved plan
  ansible.builtin.import_playbook: stages/plan_check.yml
  vars:
    __accel_stages: [operators, pools, fabric]

- name: Change the nodes
  ansible.builtin.import_playbook: stages/nodes_roll.yml
  tags: nodes

- name: Fit the GPUs into Slurm
  ansible.builtin.import_playbook: stages/slurm.yml
  tags: slurm

- name: Hold the clusters against the saved plan, now that the nodes have changed
  ansible.builtin.import_playbook: stages/plan_check.yml
  vars:
    __accel_stages: [operators, pools, fabric]
    __accel_after_nodes: true

- name: Converge the clusters
  ansible.builtin.import_playbook: stages/clusters.yml

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
