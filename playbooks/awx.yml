---
# Load the job templates, credential types, nightly drift check and workflow into the AWX that CONTROLLER_HOST names.
- name: Set up AWX
  hosts: localhost
  connection: local
  become: false
  gather_facts: false
  roles:
    - role: accel.fleet.accel_awx
