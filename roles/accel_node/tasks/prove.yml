---
- name: Send frames over the rails
  accel.fleet.accel_rollout:
    step: probe

- name: Judge the rails
  accel.fleet.accel_rollout:
    step: prove
