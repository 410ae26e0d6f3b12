---
argument_specs:
  main:
    short_description: Install Node Feature Discovery on its own
    description: For clusters whose Node objects do not tell their hardware. A cluster runs only one.
    author: The accel.fleet maintainers
    options:
      feature_discovery_state:
        type: str
        default: auto
        description: >-
          C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this role where the hardware
          needs it; named in your own play, it installs.
      feature_discovery_chart:
        type: str
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local path.
      feature_discovery_version:
        type: raw
        description: The chart's version. Unset keeps the installed one, and installs 0.19.0.
      feature_discovery_namespace:
        type: str
        description: Unset uses the installed release's, and otherwise C(node-feature-discovery).
      feature_discovery_values:
        type: raw
        default: {}
        description: Chart values, merged last.
      feature_discovery_validate_values:
        type: raw
        default: true
        description: Refuse values that the chart does not know.
      feature_discovery_wait:
        type: raw
        default: true
        description: Wait until the nodes are served.
      feature_discovery_timeout:
        type: raw
        default: 600
        description: Seconds to wait.
      feature_discovery_olm:
        type: raw
        default: {}
        description: On OpenShift, C(channel), C(source), C(source_namespace), C(catalog_image) and C(approval).
