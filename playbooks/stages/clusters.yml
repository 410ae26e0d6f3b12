---
- name: Converge the operators
  ansible.builtin.import_playbook: operators.yml
  tags: operators

- name: Share the GPUs
  ansible.builtin.import_playbook: pools.yml
  tags: pools

- name: Compose the GPUs
  ansible.builtin.import_playbook: fabric.yml
  tags: fabric
