---
# Write plan.md and plan.json: what site.yml would do with the same variables, limit and tags. It changes nothing else.
- name: Make every refusal of the clusters
  ansible.builtin.import_playbook: stages/preflight.yml
  vars:
    __accel_dry_pass: plan

- name: Plan the nodes
  ansible.builtin.import_playbook: stages/nodes.yml
  vars:
    __accel_dry_pass: plan
  tags: nodes

- name: Plan Slurm's files
  ansible.builtin.import_playbook: stages/slurm.yml
  vars:
    __accel_dry_pass: plan
  tags: slurm

- name: Plan the clusters
  ansible.builtin.import_playbook: stages/clusters.yml
  vars:
    __accel_dry_pass: plan

- name: Write the plan
  ansible.builtin.import_playbook: stages/plan.yml
  vars:
    __accel_dry_pass: plan

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  vars:
    __accel_dry_pass: plan
  tags: always
