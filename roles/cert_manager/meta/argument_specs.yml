---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install cert-manager
    description:
      - AMD's operator needs it. One that something else installed is left alone.
    author: The accel.fleet maintainers
    options:
      cert_manager_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      cert_manager_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      cert_manager_version:
        description: The chart's version. Unset keeps the installed one, and installs v1.15.1.
        type: raw
      cert_manager_namespace:
        description: Unset uses the installed release's, and otherwise C(cert-manager).
        type: raw
      cert_manager_values:
        description: Chart values, merged last.
        type: raw
      cert_manager_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      cert_manager_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      cert_manager_timeout:
        description: Seconds to wait.
        type: raw
        default: 600
