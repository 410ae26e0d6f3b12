---
- name: Summary
  hosts: "{{ lookup('accel.fleet.rollout', 'summary') }}"
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    # Delegated, so that no host's connection variables are needed.
    - name: End with the table, whoever fails
      delegate_to: localhost
      block:
        - name: Set the exit status
          accel.fleet.accel_rollout:
            step: verdict
      always:
        - name: Print a row for each host and cluster  # noqa: run-once[task]
          accel.fleet.accel_rollout:
            step: table
          run_once: true
          register: __accel_table

        - name: Keep the rows as the job's artifacts  # noqa: run-once[task]
          ansible.builtin.set_stats:
            data:
              accel_fleet: "{{ __accel_table.rows }}"
            aggregate: false
          run_once: true
