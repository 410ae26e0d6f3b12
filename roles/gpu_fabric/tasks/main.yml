---
- name: Plan the moves
  accel.fleet.accel_fabric:
    step: "{{ 'check' if __gpu_fabric_preflight | default(false) else 'plan' }}"
  register: gpu_fabric_result
  when: gpu_fabric_url | default('', true) | trim | length > 0

- name: Move the GPUs
  ansible.builtin.include_tasks: move.yml
  when: gpu_fabric_result.hosts | default([]) | length > 0
