---
- name: Check the fabric's settings
  hosts: accel_clusters
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Check where a fabric is configured
      when: gpu_fabric_url is defined
      block:
        - name: Check the fabric's variables
          ansible.builtin.include_role:
            name: accel.fleet.gpu_fabric
          vars:
            __gpu_fabric_preflight: true
      rescue:
        - name: Record the refusal
          ansible.builtin.import_tasks: tasks/record_failure.yml
