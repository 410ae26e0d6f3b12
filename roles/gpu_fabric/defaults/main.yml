---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
gpu_fabric_url: null
gpu_fabric_username: null
gpu_fabric_password: null
gpu_fabric_ca_file: null
gpu_fabric_verify_tls: true
gpu_fabric_nodes: {}
gpu_fabric_grace: 10m
gpu_fabric_timeout: 600
