---
accel_node_operation: converge
