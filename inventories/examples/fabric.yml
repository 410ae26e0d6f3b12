---
# Hosts that share the GPUs of a PCIe chassis. See docs/fabric.md.
all:
  vars:
    accel_kubeconfig: ~/.kube/composed
    accel_reboot: auto
  children:
    accel_nodes:
      hosts:
        gpu-[1:3]:
    accel_clusters:
      hosts:
        composed:
          gpu_fabric_url: https://chassis.example.com
          gpu_fabric_username: composer
          gpu_fabric_password: "{{ vault_fabric_password }}"
          gpu_fabric_nodes:
            gpu-1: 4
            gpu-2: {min: 1, max: 8}
            gpu-3: {min: 1, max: 8}
          accel_pools:
            - {name: production, select: {vendor: nvidia}}
          accel_teams:
            - {name: vision, groups: [vision], pools: {production: 12}}
