---
- name: Plan the nodes
  ansible.builtin.import_playbook: nodes_plan.yml

- name: Change the nodes
  ansible.builtin.import_playbook: nodes_roll.yml
