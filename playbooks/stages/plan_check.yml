---
# With accel_plan, run the clusters' stages dry and refuse what the plan does not hold. __accel_stages names them.
- name: Hold the clusters against the saved plan
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    __accel_dry_pass: plan_check
  tasks:
    - name: Run the stages dry where a plan binds the run
      ansible.builtin.include_tasks: tasks/plan_check.yml
      when:
        - accel_plan | default(none) is not none
        - lookup('accel.fleet.rollout', 'proceed')
        - not __accel_after_nodes | default(false) or lookup('accel.fleet.rollout', 'unfinished') != ['!all']
      tags: [operators, pools, fabric]
