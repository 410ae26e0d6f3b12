---
# Undo what the collection did on the hosts. It leaves the operators alone.
- name: Uninstall from the nodes
  ansible.builtin.import_playbook: stages/nodes.yml
  vars:
    accel_node_operation: uninstall
  tags: nodes

- name: Take our lines out of Slurm's files
  ansible.builtin.import_playbook: stages/slurm.yml
  vars:
    accel_node_operation: uninstall
  tags: nodes

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
