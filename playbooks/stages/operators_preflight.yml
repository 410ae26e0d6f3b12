---
- name: Check the clusters
  hosts: "{{ lookup('accel.fleet.group', 'accel_clusters') }}"
  connection: local
  become: false
  gather_facts: false
  tasks:
    - name: Make every refusal before any change
      block:
        - name: Check the kubeconfig, Helm, the charts and their values
          accel.fleet.accel_cluster_preflight:
      rescue:
        - name: Record the refusal
          ansible.builtin.import_tasks: tasks/record_failure.yml
