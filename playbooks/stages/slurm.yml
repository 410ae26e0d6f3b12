---
- name: Fit the GPUs into Slurm
  hosts: "{{ lookup('accel.fleet.rollout', 'slurm') }}"
  become: true
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Prepare slurmd, where the tags have left the nodes out
      ansible.builtin.include_role:
        name: accel.fleet.accel_node
        tasks_from: slurm_alone
        rolespec_validate: false
        apply:
          tags: slurm
      vars:
        accel_node_operation: slurm
      when: not lookup('accel.fleet.rollout', 'planned')

    - name: Describe the devices and the topology, and tell the controller
      ansible.builtin.import_role:
        name: accel.fleet.accel_node
        tasks_from: slurm
        rolespec_validate: false
