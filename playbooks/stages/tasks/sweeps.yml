---
# Ansible has no loop over several tasks without an end. So each level includes as many sweeps as all before it.
- name: Start and collect the next tests
  ansible.builtin.include_tasks: sweep.yml
  loop: "{{ range(lookup('accel.fleet.rollout', 'sweeps') | int + 8) | list }}"
  loop_control:
    loop_var: __accel_sweep

- name: Go on while tests are left
  ansible.builtin.include_tasks: sweeps.yml
