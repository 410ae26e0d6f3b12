---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
gpu_operator_state: auto
gpu_operator_chart: null
gpu_operator_version: null
gpu_operator_namespace: null
gpu_operator_values: null
gpu_operator_validate_values: true
gpu_operator_wait: true
gpu_operator_timeout: 1800
gpu_operator_olm: {}
gpu_operator_validate_version: true
gpu_operator_feature_discovery: null
gpu_operator_device_plugin: null
gpu_operator_dcgm: null
gpu_operator_dcgm_exporter: null
gpu_operator_mig: null
gpu_operator_mig_strategy: null
gpu_operator_time_slices: null
gpu_operator_mps_clients: null
gpu_operator_dra: null
gpu_operator_vgpu_token: null
gpu_operator_vgpu_image: null
gpu_operator_vgpu_version: null
gpu_operator_vgpu_feature_type: null
gpu_operator_ngc_api_key: null
