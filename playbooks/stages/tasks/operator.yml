---
- name: Run the operator's role
  ansible.builtin.include_role:
    name: accel.fleet.{{ ansible_facts.fleet_cluster.agenda[__accel_step] }}
