---
argument_specs:
  main:
    short_description: Install cert-manager
    description: AMD's operator needs it. One that something else installed is left alone.
    author: The accel.fleet maintainers
    options:
      cert_manager_state:
        type: str
        default: auto
        description: >-
          C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this role where the hardware
          needs it; named in your own play, it installs.
      cert_manager_chart:
        type: str
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local path.
      cert_manager_version:
        type: raw
        description: The chart's version. Unset keeps the installed one, and installs v1.15.1.
      cert_manager_namespace:
        type: str
        description: Unset uses the installed release's, and otherwise C(cert-manager).
      cert_manager_values:
        type: raw
        default: {}
        description: Chart values, merged last.
      cert_manager_validate_values:
        type: raw
        default: true
        description: Refuse values that the chart does not know.
      cert_manager_wait:
        type: raw
        default: true
        description: Wait until the nodes are served.
      cert_manager_timeout:
        type: raw
        default: 600
        description: Seconds to wait.
