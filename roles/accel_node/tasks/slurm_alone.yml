---
# What the stage nodes does for Slurm, for a run whose tags leave that stage out.
- name: Plan on all hosts
  ansible.builtin.import_tasks: plan.yml

- name: Prepare all hosts
  ansible.builtin.import_tasks: prepare.yml

- name: Roll through the batches
  ansible.builtin.include_tasks: batch.yml
  loop: "{{ lookup('accel.fleet.rollout', 'batches') }}"
  loop_control:
    loop_var: __accel_node_batch
