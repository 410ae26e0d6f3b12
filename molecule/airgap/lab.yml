---
# A host for each package manager, and a node without SSH, whose driver, OFED and tuning come from the operators.
machines:
  ubuntu: {type: hgx-h100, cluster: site}
  rocky: {type: pcie-h100, os: rocky-9}
  sles: {type: v100, os: sles-15}
clusters:
  site:
    nodes:
      - name: sealed
        accelerator: h100
        gpus: 8
        nics: 2
        labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3, feature.node.kubernetes.io/pci-15b3.present: "true"}
vars:
  accel_mirror: https://mirror.site.example/vendors
  accel_chart_source: https://mirror.site.example/charts
  accel_registry: registry.site.example/fleet
  # The lab's server, which stands for the site's mirror of the distributions.
  accel_no_proxy: 10.0.2.2
  gpu_operator_chart: ""
  network_operator_chart: ""
  nodewright_chart: ""
  nodewright_version: v0.15.1
  gpu_operator_timeout: 240
  network_operator_timeout: 240
  nodewright_timeout: 240
