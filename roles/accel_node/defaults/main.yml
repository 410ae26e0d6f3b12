---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
accel_node_operation: converge
