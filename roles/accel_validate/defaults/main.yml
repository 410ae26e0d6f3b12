---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
accel_validate_tests:
  - smoke
  - node
  - pairs
  - scale
accel_validate_nodes: []
accel_validate_selector: null
accel_validate_namespace: null
accel_validate_timeout: 900
accel_validate_tolerance: 10
accel_validate_floors: {}
accel_validate_images: {}
accel_validate_env: {}
accel_validate_level: 3
accel_validate_parameters: []
accel_validate_soak: 30m
accel_validate_path: []
accel_validate_port: 22022
accel_validate_pod_spec: {}
accel_validate_monitoring: null
accel_validate_monitoring_labels: {}
