---
# Validate the hosts that are outside Kubernetes. _validate/sweeps.py says why it goes in sweeps.
- name: Take the idle hosts outside Kubernetes
  hosts: "{{ lookup('accel.fleet.group', 'accel_nodes') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Ask the host
      block:
        - name: Claim it, and keep work away
          accel.fleet.accel_validate_hosts:
            step: enrol
      rescue:
        - name: Go on without it
          ansible.builtin.import_tasks: tasks/record_error.yml

    - name: Plan the tests  # noqa: run-once[task]
      accel.fleet.accel_validate_hosts:
        step: begin
      run_once: true
      delegate_to: localhost
      become: false

- name: Test the hosts
  hosts: "{{ lookup('accel.fleet.rollout', 'tested') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Sweep until the tests have ended
      ansible.builtin.include_tasks: tasks/sweeps.yml

- name: Release the hosts
  hosts: "{{ lookup('accel.fleet.rollout', 'tested') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Remove the tests, and let work come again
      accel.fleet.accel_validate_hosts:
        step: release

- name: Sum the hosts' tests up
  hosts: accel_nodes
  become: false
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Save the results  # noqa: run-once[task]
      accel.fleet.accel_validate_hosts:
        step: conclude
      run_once: true
      delegate_to: localhost
