---
- name: Use each module with no options
  hosts: accel_nodes
  become: true
  gather_facts: false
  tasks:
    - name: Set up RDMA
      accel.fleet.accel_rdma:
      register: rdma

    - name: Install the driver
      accel.fleet.accel_driver:
      register: driver

    - name: Tune
      accel.fleet.accel_tuning:
      register: tuning

    - name: Reboot once
      ansible.builtin.reboot:
      when: "'reboot' in [rdma.needs, driver.needs, tuning.needs]"

    - name: Configure the engine
      accel.fleet.accel_runtime:
        restart: true
