---
# Fit the GPUs of accel_nodes into the Slurm that runs there. It leaves their drivers and settings as they are.
- name: Prepare slurmd, and drain the nodes whose devices have changed
  ansible.builtin.import_playbook: stages/nodes.yml
  vars:
    accel_node_operation: slurm
  tags: slurm

- name: Tell Slurm of the GPUs and the topology
  ansible.builtin.import_playbook: stages/slurm.yml
  tags: slurm

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
