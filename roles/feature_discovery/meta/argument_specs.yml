---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install Node Feature Discovery on its own
    description:
      - For clusters whose Node objects do not tell their hardware. A cluster runs only one.
    author: The accel.fleet maintainers
    options:
      feature_discovery_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      feature_discovery_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      feature_discovery_version:
        description: The chart's version. Unset keeps the installed one, and installs 0.19.0.
        type: raw
      feature_discovery_namespace:
        description: Unset uses the installed release's, and otherwise C(node-feature-discovery).
        type: raw
      feature_discovery_values:
        description: Chart values, merged last.
        type: raw
      feature_discovery_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      feature_discovery_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      feature_discovery_timeout:
        description: Seconds to wait.
        type: raw
        default: 600
      feature_discovery_olm:
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
        type: raw
        default: {}
