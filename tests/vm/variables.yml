---
accel_driver_source: distribution
accel_intent: multiNodeTraining
accel_kernel_arguments: hugepagesz=2M hugepages=64
# NVIDIA's toolkit is not in Debian, and the machine has no container engine.
accel_toolkit_owner: image
