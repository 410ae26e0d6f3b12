---
- name: Apply what disturbs nothing, and download the rest
  accel.fleet.accel_rollout:
    step: stage
    operation: "{{ accel_node_operation }}"

- name: Ask whether Slurm's controller could learn of new devices
  accel.fleet.accel_slurm:
    step: foresee
    operation: "{{ accel_node_operation }}"
  delegate_to: "{{ accel_slurm_controller | default(inventory_hostname, true) | trim }}"
  when: accel_slurm_controller | default('', true) | trim in groups['all']

- name: Put the hosts that need a drain in batches
  accel.fleet.accel_rollout:
    step: schedule
