---
- name: Collect the clusters' changes
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Collect them where the cluster was planned
      when: lookup('accel.fleet.rollout', 'proceed')
      tags: [operators, pools, fabric]
      block:
        - name: Keep the cluster's changes and variables for the plan
          accel.fleet.accel_plan:
            step: propose
      rescue:
        - name: Record the failure
          ansible.builtin.import_tasks: tasks/record_failure.yml

- name: Write the plan
  hosts: "{{ lookup('accel.fleet.rollout', 'summary') }}"
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: always
  tasks:
    # Delegated, so that no host's connection variables are needed.
    - name: Write plan.md and plan.json  # noqa: run-once[task]
      accel.fleet.accel_plan:
        step: write
      run_once: true
      delegate_to: localhost
      register: __accel_plan

    # AWX gives a job's artifacts to the next jobs of its workflow as variables, so these are bound to the plan.
    - name: Keep the plan as the job's artifacts  # noqa: run-once[task]
      ansible.builtin.set_stats:
        data:
          accel_plan: "{{ __accel_plan.plan }}"
          accel_plan_page: "{{ __accel_plan.page }}"
        aggregate: false
      run_once: true
      delegate_to: localhost
