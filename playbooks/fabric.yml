---
# Attach the GPUs of a PCIe fabric to the nodes that need them. With --check, show the moves.
- name: Check that each cluster is the right one
  ansible.builtin.import_playbook: stages/identity.yml
  tags: fabric

- name: Hold the clusters against the saved plan
  ansible.builtin.import_playbook: stages/plan_check.yml
  vars:
    __accel_stages: [fabric]

- name: Compose the GPUs
  ansible.builtin.import_playbook: stages/fabric.yml
  tags: fabric

- name: Summarise
  ansible.builtin.import_playbook: stages/summary.yml
  tags: always
