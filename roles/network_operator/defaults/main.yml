---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
network_operator_state: auto
network_operator_chart: null
network_operator_version: null
network_operator_namespace: null
network_operator_values: null
network_operator_validate_values: true
network_operator_wait: true
network_operator_timeout: 1800
network_operator_olm: {}
network_operator_validate_version: true
network_operator_networks: null
network_operator_shared_devices: null
network_operator_shared_resource: null
network_operator_multus: null
network_operator_ofed_version: null
network_operator_unload_storage_modules: null
network_operator_policy: null
