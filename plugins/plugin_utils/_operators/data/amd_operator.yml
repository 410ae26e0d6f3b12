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

overrides: [device_config]

kubernetes: "1.29"
dra_from: "1.5"
driver_version: 30.20.1
settled_drivers: [Install-Complete, Upgrade-Complete]
# The chart's copy of Argo Workflows, and how to tell it from another.
remediation:
  from: "1.5"
  crd: workflows.argoproj.io
  crd_labels: {app.kubernetes.io/name: remediation-crds}
  controller: amd-gpu-operator-workflow-controller
  controller_image: workflow-controller
# What the chart's own DeviceConfig switches on.
spec:
  devicePlugin:
    enableNodeLabeller: true
    # Ours: a quarantined node has to get its devices back before it can check healthy.
    devicePluginTolerations: &quarantine [{key: accel.fleet/quarantine, operator: Exists, effect: NoSchedule}]
    nodeLabellerTolerations: *quarantine
  metricsExporter: {enable: true, tolerations: *quarantine}
# The defaults in the source of v1.5.1. A DeviceConfig has to name them before accel_registry can move them.
images:
  commonConfig:
    initContainerImage: busybox:1.36
    utilsContainer: {image: "docker.io/rocm/gpu-operator-utils:latest"}
  devicePlugin:
    devicePluginImage: rocm/k8s-device-plugin:latest
    nodeLabellerImage: rocm/k8s-device-plugin:labeller-latest
exporter_image: docker.io/rocm/device-metrics-exporter
dra_image: rocm/k8s-gpu-dra-driver:latest
driver_repository: repo.radeon.com
