---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Share a cluster's accelerators among teams, by pools
    description:
      - Makes the pools and teams (docs/pools.md) of C(accel_pools) and C(accel_teams).
      - It runs on a cluster's inventory entry, and registers its result as C(gpu_pools_result).
    author: The accel.fleet maintainers
    options:
      gpu_pools_state:
        description: C(absent) removes every pool, and leaves the teams' namespaces and their work in
          place.
        type: raw
        default: present
      gpu_pools_borrower_grace_seconds:
        description: The cap on a borrowing pod's C(terminationGracePeriodSeconds), for which production
          waits.
        type: raw
        default: 30
      gpu_pools_tolerations:
        description: Keys of taints that any team's pod may tolerate.
        type: raw
        default: []
      gpu_pools_exclusive:
        description: Refuse GPU pods in namespaces that are neither a team's nor exempt. The validation's
          Jobs are let in.
        type: raw
        default: false
      gpu_pools_exempt_namespaces:
        description: Namespaces that may use GPUs although C(gpu_pools_exclusive) is set.
        type: raw
        default:
          - kube-system
          - gpu-operator
          - nvidia-gpu-operator
          - habana-ai-operator
          - kube-amd-gpu
      gpu_pools_member_rules:
        description: 'RBAC rules that members get in their namespace, beside the built-in ones: for Ingresses
          or Ray, say.'
        type: raw
        default: []
      gpu_pools_timeout:
        description: Seconds to wait for the policies to take effect, and for nodes to be divided.
        type: raw
        default: 600
