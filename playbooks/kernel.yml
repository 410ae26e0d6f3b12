---
# Move to the kernel in accel_kernel (default: the latest), together with its modules.
- name: Patch the kernel
  ansible.builtin.import_playbook: stages/nodes.yml
  vars:
    accel_node_operation: kernel
  tags: nodes

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
