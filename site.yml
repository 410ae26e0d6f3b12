---
- name: Bring the fleet to ready
  ansible.builtin.import_playbook: playbooks/site.yml
