---
- name: Repair the cluster's failed nodes
  hosts: all
  sources:
    - accel.fleet.cluster:
        kubeconfig: "{{ accel_kubeconfig | default('') }}"
        context: "{{ accel_context | default('') }}"
        changes: [gpu_unhealthy, review]
        quiet_seconds: "{{ events_quiet_seconds | default(30) }}"
        review_seconds: "{{ events_review_seconds | default(900) }}"
  rules:
    - name: Repair a node that has failed, and go on with those that wait
      condition: event.fleet.change in ["gpu_unhealthy", "review"]
      action:
        run_playbook:
          name: accel.fleet.repair
