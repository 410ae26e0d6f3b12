---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
kueue_state: auto
kueue_chart: null
kueue_version: null
kueue_namespace: null
kueue_values: null
kueue_validate_values: true
kueue_wait: true
kueue_timeout: 600
kueue_config: null
