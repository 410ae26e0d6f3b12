---
# A site that reaches only its own servers. See docs/air-gap.md.
all:
  vars:
    accel_kubeconfig: ~/.kube/site
    accel_reboot: auto
    accel_mirror: https://mirror.example.com/vendors
    accel_chart_source: https://mirror.example.com/charts
    accel_registry: registry.example.com/fleet
    accel_ca_file: /etc/site/ca.pem
  children:
    accel_nodes:
      hosts:
        gpu-[01:08].example.com:
    accel_clusters:
      hosts:
        site:
