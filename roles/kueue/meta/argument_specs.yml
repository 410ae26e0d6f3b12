---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: Install Kueue, for the pools' queues
    description:
      - 'The playbook C(pools) runs it as C(accel_queues) says: see queues (docs/pools.md). Another''s
        Kueue is refused.'
    author: The accel.fleet maintainers
    options:
      kueue_state:
        description: C(auto), C(present), C(absent) or C(unmanaged). With C(auto) the playbooks run this
          role where the hardware needs it; named in your own play, it installs.
        type: raw
        default: auto
      kueue_chart:
        description: A chart's name in its repository, C(repo/name), an OCI reference, a URL or a local
          path.
        type: raw
      kueue_version:
        description: The chart's version. Unset keeps the installed one, and installs 0.19.2.
        type: raw
      kueue_namespace:
        description: Unset uses the installed release's, and otherwise C(kueue-system).
        type: raw
      kueue_values:
        description: Chart values, merged last.
        type: raw
      kueue_validate_values:
        description: Refuse values that the chart does not know.
        type: raw
        default: true
      kueue_wait:
        description: Wait until the nodes are served.
        type: raw
        default: true
      kueue_timeout:
        description: Seconds to wait.
        type: raw
        default: 600
      kueue_config:
        description: Settings for Kueue's C(Configuration), such as C(waitForPodsReady).
        type: raw
