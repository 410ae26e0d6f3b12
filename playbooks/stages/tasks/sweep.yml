---
- name: Run the tests
  accel.fleet.accel_validate_hosts:
    step: sweep

- name: Stop once they have ended
  ansible.builtin.meta: end_play
  when: lookup('accel.fleet.rollout', 'swept')
