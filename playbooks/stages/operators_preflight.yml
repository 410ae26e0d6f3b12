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
          ansible.builtin.set_fact:
            __accel_status:
              state: failed
              reason: "{{ ansible_failed_result.msg }}"
