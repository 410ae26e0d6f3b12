---
- name: Report
  hosts: "{{ 'localhost' if accel_snapshot | default('') else 'accel_nodes:accel_clusters' }}"
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    # Delegated, so that the first host's connection variables are not needed.
    - name: Write the report  # noqa: run-once[task]
      accel.fleet.accel_report:
        snapshot: "{{ accel_snapshot | default('') }}"
        validating: "{{ __accel_validating | default(false) }}"
      run_once: true
      delegate_to: localhost
      register: __accel_report

    - name: Keep its summary as the job's artifacts  # noqa: run-once[task]
      ansible.builtin.set_stats:
        data:
          accel_report: {summary: "{{ __accel_report.summary }}", lines: "{{ __accel_report.lines }}"}
        aggregate: false
      run_once: true
      delegate_to: localhost
