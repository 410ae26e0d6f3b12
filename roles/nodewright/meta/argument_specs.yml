---
argument_specs:
  main:
    short_description: Install Nodewright and tune the nodes that SSH does not reach
    description: Delivers the tuning to nodes that SSH does not reach, within the disruption budget.
    author: The accel.fleet maintainers
    options:
      nodewright_state:
        type: str
        default: auto
        description: >-
          C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this role where the hardware
          needs it; named in your own play, it installs.
      nodewright_chart:
        type: str
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local path.
      nodewright_version:
        type: raw
        description: The chart's version. Unset keeps the installed one, and installs v0.18.0.
      nodewright_namespace:
        type: str
        description: Unset uses the installed release's, and otherwise C(nodewright).
      nodewright_values:
        type: raw
        default: {}
        description: Chart values, merged last.
      nodewright_validate_values:
        type: raw
        default: true
        description: Refuse values that the chart does not know.
      nodewright_wait:
        type: raw
        default: true
        description: Wait until the nodes are served.
      nodewright_timeout:
        type: raw
        default: 1800
        description: Seconds to wait.
      nodewright_tuning:
        type: str
        default: auto
        description: >-
          C(auto), C(recipe), C(nvidia-tuned), C(nvidia-tuning-gke) or C(no-op). C(auto) takes NVIDIA's package where
          it has a profile, and otherwise the recipe.
      nodewright_setup:
        type: raw
        default: false
        description: Also run nvidia-setup, which on EKS replaces the kernel, installs EFA and joins the local disks.
      nodewright_packages:
        type: raw
        default: {}
        description: More packages by name, merged last into each resource.
      nodewright_node_selector:
        type: raw
        default: {}
        description: Tune only the nodes with these labels.
      nodewright_tolerations:
        type: raw
        default: []
        description: More tolerations for the package pods.
      nodewright_runtime_required:
        type: raw
        default: false
        description: Lift the runtime-required taint only once a node is tuned.
      nodewright_taint_new_nodes:
        type: raw
        default: false
        description: Put that taint on new nodes. Implies C(nodewright_runtime_required).
