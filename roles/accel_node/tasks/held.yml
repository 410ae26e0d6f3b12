---
- name: Tell Slurm of the new devices
  ansible.builtin.import_tasks: slurm.yml
  vars:
    __accel_node_held: true

- name: Verify and resume
  accel.fleet.accel_rollout:
    step: resume
    operation: "{{ accel_node_operation }}"
  when: __accel_node_batch is undefined or inventory_hostname in __accel_node_batch
