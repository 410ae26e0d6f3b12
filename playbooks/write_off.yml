---
# List the nodes that runs have left out of service. With -e accel_write_off=NAME,NAME write those off.
- name: Write nodes off the disruption budget
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters:accel_nodes') }}"
  connection: local
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: List or write off the nodes that are out  # noqa: run-once[task]
      accel.fleet.accel_rollout:
        step: release
      run_once: true
      delegate_to: localhost
