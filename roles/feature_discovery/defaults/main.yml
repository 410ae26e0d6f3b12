---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
feature_discovery_state: auto
feature_discovery_chart: null
feature_discovery_version: null
feature_discovery_namespace: null
feature_discovery_values: null
feature_discovery_validate_values: true
feature_discovery_wait: true
feature_discovery_timeout: 600
feature_discovery_olm: {}
