---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
cert_manager_state: auto
cert_manager_chart: null
cert_manager_version: null
cert_manager_namespace: null
cert_manager_values: null
cert_manager_validate_values: true
cert_manager_wait: true
cert_manager_timeout: 600
