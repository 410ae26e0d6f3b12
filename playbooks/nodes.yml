---
# Driver, RDMA stack, container runtime and tuning on every host of accel_nodes. With --check, the drift report.
- name: Converge the nodes
  ansible.builtin.import_playbook: stages/nodes.yml
  tags: nodes

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
