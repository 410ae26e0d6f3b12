---
# NVIDIA, Gaudi and AMD machines on several systems. Hardware and system are detected, so the groups only set versions.
all:
  vars:
    accel_kubeconfig: ~/.kube/mixed
    accel_reboot: auto
  children:
    accel_nodes:
      children:
        nvidia:
          hosts:
            h100-[1:4].example.com:
            v100-1.example.com:
          vars:
            accel_driver_version: 580
        gaudi:
          hosts:
            gaudi-[1:2].example.com:
          vars:
            accel_gaudi_version: 1.23.0-695
        amd:
          hosts:
            mi300x-[1:2].example.com:
    accel_clusters:
      hosts:
        mixed:
          accel_pools:
            - {name: nvidia, select: {vendor: nvidia}}
            - {name: gaudi, select: {vendor: intel}}
            - {name: amd, select: {vendor: amd}}
          accel_teams:
            - {name: research, groups: [research], pools: {nvidia: 16, gaudi: 8, amd: 8}, default_pool: nvidia}
