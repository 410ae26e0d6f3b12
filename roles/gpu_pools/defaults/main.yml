---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
gpu_pools_state: present
gpu_pools_borrower_grace_seconds: 30
gpu_pools_tolerations: []
gpu_pools_exclusive: false
gpu_pools_exempt_namespaces:
  - kube-system
  - gpu-operator
  - nvidia-gpu-operator
  - habana-ai-operator
  - kube-amd-gpu
gpu_pools_member_rules: []
gpu_pools_timeout: 600
