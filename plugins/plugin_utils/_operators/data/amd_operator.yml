---
title: AMD GPU Operator
repository: https://rocm.github.io/gpu-operator
chart: gpu-operator-charts
version: v1.5.1
release: amd-gpu-operator
namespace: kube-amd-gpu
namespace_labels:
  pod-security.kubernetes.io/enforce: privileged
policies:
  - &config [amd.com/v1alpha1, DeviceConfig]
# Kinds that are deleted, in this order, when they carry our label and are no longer wanted.
kinds:
  - *config
  - [nfd.k8s-sigs.io/v1alpha1, NodeFeatureRule]

kubernetes: "1.29"
dra_from: "1.5"
driver_version: 30.20.1
settled_drivers: [Install-Complete, Upgrade-Complete]
# What the chart's own DeviceConfig switches on.
spec:
  devicePlugin: {enableNodeLabeller: true}
  metricsExporter: {enable: true}
