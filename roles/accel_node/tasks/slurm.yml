---
- name: Describe the devices as Slurm needs them
  accel.fleet.accel_slurm:
    step: survey
    operation: "{{ accel_node_operation }}"
    held: "{{ __accel_node_held | default(false) }}"

- name: Plan Slurm's files
  accel.fleet.accel_slurm:
    step: plan
    operation: "{{ accel_node_operation }}"
    held: "{{ __accel_node_held | default(false) }}"
  delegate_to: "{{ lookup('accel.fleet.rollout', 'slurm_controller') }}"

- name: Change Slurm's files
  ansible.builtin.include_tasks: slurm_change.yml
  when: __accel_node_held | default(false) or lookup('accel.fleet.rollout', 'slurm_changes')
