---
- name: Converge cert-manager
  accel.fleet.accel_operator:
    name: cert_manager
