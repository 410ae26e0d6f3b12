---
# Return to the last verified state. It warns where the inventory would have the next run upgrade again.
- name: Roll the nodes back
  ansible.builtin.import_playbook: stages/nodes.yml
  vars:
    accel_node_operation: rollback
  tags: nodes

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
