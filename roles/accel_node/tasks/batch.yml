---
# Every host includes every batch, since Ansible keeps includes in order only then.
- name: Drain, change, reboot and verify
  accel.fleet.accel_rollout:
    step: disrupt
    operation: "{{ accel_node_operation }}"
  when: __accel_node_batch is undefined or inventory_hostname in __accel_node_batch

- name: Finish the hosts that Slurm has other devices for
  ansible.builtin.include_tasks: held.yml
  when: lookup('accel.fleet.rollout', 'held')
