---
- name: Follow the cluster's nodes
  hosts: all
  sources:
    - accel.fleet.cluster:
        kubeconfig: "{{ accel_kubeconfig | default('') }}"
        context: "{{ accel_context | default('') }}"
        changes: [node_added, node_removed, gpu_unhealthy]
        only_new_hosts: "{{ events_only_new_hosts | default(true) }}"
        quiet_seconds: "{{ events_quiet_seconds | default(30) }}"
  rules:
    - name: Prepare new nodes and let them join their pools
      condition: event.fleet.change == "node_added"
      action:
        run_playbook:
          name: accel.fleet.site

    - name: Take removed nodes out of their pools
      condition: event.fleet.change == "node_removed"
      action:
        run_playbook:
          name: accel.fleet.pools

    - name: Quarantine the nodes of unhealthy GPUs
      condition: event.fleet.change == "gpu_unhealthy"
      action:
        run_playbook:
          name: accel.fleet.report
          extra_vars:
            accel_quarantine: true
