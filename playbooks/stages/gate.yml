---
- name: Check the preflight
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Stop everything if a cluster was refused  # noqa: run-once[task]
      accel.fleet.accel_rollout:
        step: gate
      run_once: true
      delegate_to: localhost
