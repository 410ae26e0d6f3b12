---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install Nodewright and tune the nodes that SSH does not reach
    description:
      - Delivers the tuning to nodes that SSH does not reach, within the disruption budget.
    author: The accel.fleet maintainers
    options:
      nodewright_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      nodewright_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      nodewright_version:
        description: The chart's version. Unset keeps the installed one, and installs v0.18.0.
        type: raw
      nodewright_namespace:
        description: Unset uses the installed release's, and otherwise C(nodewright).
        type: raw
      nodewright_values:
        description: Chart values, merged last.
        type: raw
      nodewright_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      nodewright_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      nodewright_timeout:
        description: Seconds to wait.
        type: raw
        default: 1800
      nodewright_tuning:
        description: C(auto), C(recipe), C(nvidia-tuned), C(nvidia-tuning-gke) or C(no-op). C(auto) takes
          NVIDIA's package where it has a profile, and otherwise the recipe.
        type: raw
        default: auto
      nodewright_setup:
        description: Also run nvidia-setup, which on EKS replaces the kernel, installs EFA and joins the
          local disks.
        type: raw
        default: false
      nodewright_packages:
        description: More packages by name, merged last into each resource.
        type: raw
      nodewright_node_selector:
        description: Tune only the nodes with these labels.
        type: raw
      nodewright_tolerations:
        description: More tolerations for the package pods.
        type: raw
        default: []
      nodewright_runtime_required:
        description: Lift the runtime-required taint only once a node is tuned.
        type: raw
        default: false
      nodewright_taint_new_nodes:
        description: Put that taint on new nodes. Implies C(nodewright_runtime_required).
        type: raw
        default: false
