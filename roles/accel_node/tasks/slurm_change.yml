---
# slurmd goes first. A node that reports more GPUs than the controller knows stays in service, and one with fewer does not.
- name: Have slurmd try the new files
  accel.fleet.accel_slurm:
    step: check
    operation: "{{ accel_node_operation }}"
    held: "{{ __accel_node_held | default(false) }}"

- name: Write the controller's files
  accel.fleet.accel_slurm:
    step: write
    operation: "{{ accel_node_operation }}"
    held: "{{ __accel_node_held | default(false) }}"
  delegate_to: "{{ lookup('accel.fleet.rollout', 'slurm_controller') }}"

- name: Write each node's copy, and restart slurmd
  accel.fleet.accel_slurm:
    step: restart
    operation: "{{ accel_node_operation }}"
    held: "{{ __accel_node_held | default(false) }}"

- name: Have slurmctld read them
  accel.fleet.accel_slurm:
    step: reload
    operation: "{{ accel_node_operation }}"
    held: "{{ __accel_node_held | default(false) }}"
  delegate_to: "{{ lookup('accel.fleet.rollout', 'slurm_controller') }}"

- name: Wait until Slurm has the node with its devices
  accel.fleet.accel_slurm:
    step: finish
    operation: "{{ accel_node_operation }}"
    held: "{{ __accel_node_held | default(false) }}"
