---
- name: Plan the operators
  ansible.builtin.import_tasks: operators.yml
  when: "'operators' in __accel_stages"
  tags: operators

- name: Plan the pools
  ansible.builtin.import_tasks: pools.yml
  when: "'pools' in __accel_stages"
  tags: pools

- name: Plan the fabric's moves
  ansible.builtin.import_tasks: fabric.yml
  when: "'fabric' in __accel_stages"
  tags: fabric

- name: Refuse what the plan does not hold
  when: lookup('accel.fleet.rollout', 'proceed')
  tags: always
  block:
    - name: Compare the cluster's changes with the plan
      accel.fleet.accel_plan:
        step: hold
  rescue:
    - name: Record the refusal
      ansible.builtin.import_tasks: record_failure.yml

- name: Stop everything if a cluster was refused
  accel.fleet.accel_rollout:
    step: gate
  tags: always
