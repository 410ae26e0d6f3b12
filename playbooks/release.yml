---
# Another name of write_off.yml. It does not release a node from quarantine.
- name: Write nodes off
  ansible.builtin.import_playbook: write_off.yml
