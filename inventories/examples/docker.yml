---
# Inference servers that run Docker, and a vGPU guest of NVIDIA AI Enterprise. See docs/quick-start.md.
accel_nodes:
  vars:
    accel_intent: inference
    accel_install_engine: docker
    accel_reboot: auto
  hosts:
    serve-[1:4].example.com:
    guest-1.example.com:
      accel_vgpu_driver: ~/nvidia/NVIDIA-Linux-x86_64-580.105.08-grid.run
      accel_vgpu_token: ~/nvidia/client_configuration_token.tok
