---
# Return to the last verified state. Set the old version in the inventory too, or the next run upgrades again.
- name: Roll the nodes back
  ansible.builtin.import_playbook: stages/nodes.yml
  vars:
    accel_node_operation: rollback
  tags: nodes

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
