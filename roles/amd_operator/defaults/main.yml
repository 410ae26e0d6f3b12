---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
amd_operator_state: auto
amd_operator_chart: null
amd_operator_version: null
amd_operator_namespace: null
amd_operator_values: null
amd_operator_validate_values: true
amd_operator_wait: true
amd_operator_timeout: 600
amd_operator_olm: {}
amd_operator_dra: null
amd_operator_driver_image: null
amd_operator_driver_image_secret: null
amd_operator_driver_version: null
amd_operator_device_config: null
