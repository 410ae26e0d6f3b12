---
- name: Plan on all hosts
  ansible.builtin.import_tasks: plan.yml

- name: Prepare all hosts
  ansible.builtin.import_tasks: prepare.yml

- name: Roll through the batches
  ansible.builtin.include_tasks: batch.yml
  loop: "{{ lookup('accel.fleet.rollout', 'batches') }}"
  loop_control:
    loop_var: __accel_node_batch

- name: Prove the rails
  ansible.builtin.import_tasks: prove.yml
  when: lookup('accel.fleet.rollout', 'rails') != ['!all']

- name: Report the host's state
  accel.fleet.accel_rollout:
    step: result
  register: accel_node_result
