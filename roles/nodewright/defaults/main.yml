---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
nodewright_state: auto
nodewright_chart: null
nodewright_version: null
nodewright_namespace: null
nodewright_values: null
nodewright_validate_values: true
nodewright_wait: true
nodewright_timeout: 1800
nodewright_tuning: auto
nodewright_setup: false
nodewright_packages: null
nodewright_node_selector: null
nodewright_tolerations: []
nodewright_runtime_required: false
nodewright_taint_new_nodes: false
