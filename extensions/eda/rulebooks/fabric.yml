---
- name: Move GPUs to where they are needed
  hosts: all
  sources:
    - accel.fleet.cluster:
        kubeconfig: "{{ accel_kubeconfig | default('') }}"
        context: "{{ accel_context | default('') }}"
        changes: [pod_pending, review]
        quiet_seconds: "{{ events_quiet_seconds | default(10) }}"
        review_seconds: "{{ events_review_seconds | default(300) }}"
  rules:
    # A review returns idle GPUs, and tries again for pods that could not be served.
    - name: Compose for waiting pods
      condition: event.fleet.change in ["pod_pending", "review"]
      action:
        run_playbook:
          name: accel.fleet.fabric
