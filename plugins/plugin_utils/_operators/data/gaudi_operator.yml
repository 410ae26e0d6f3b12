---
title: Gaudi Base Operator
repository: https://vault.habana.ai/artifactory/api/helm/gaudi-helm
chart: habana-ai-operator
version: 1.23.0-695
release: habana-ai-operator
namespace: habana-ai-operator
namespace_labels:
  pod-security.kubernetes.io/enforce: privileged
  pod-security.kubernetes.io/audit: privileged
  pod-security.kubernetes.io/warn: privileged
policies:
  - &policy [habanalabs.habana.ai/v1, ClusterPolicy]
# The chart makes a policy from values that are not published, so the role edits that policy after Helm.
takes_over: [*policy]
# Kinds that are deleted, in this order, when they carry our label and are no longer wanted.
kinds:
  - *policy
  - [v1, Secret]
  - [v1, ConfigMap]

overrides: [policy]
policy_name: habana-ai
engines: [containerd, crio, docker]
# Their containerd has another configuration file and unit than the one that the operator edits and restarts.
embedded_engines: [k3s, rke2, k0s]
dra_from: "1.24"

# From the example in the certified bundles 1.23.0-695 and 1.24.0-1007. These images are tagged with the release.
image_prefix: docker.io/intel/
images:
  bmc_monitoring: gaudi-bmc-exporter
  device_plugin: gaudi-device-plugin
  driver.driver_runner: gaudi-driver-installer
  feature_discovery.runner: gaudi-feature-discovery
  metric_exporter.runner: gaudi-metric-exporter
  runtime.runner: gaudi-container-runtime
dra_resource_driver:
  image: {repository: ghcr.io/intel/intel-resource-drivers-for-kubernetes/intel-gaudi-resource-driver, tag: v0.6.1}
spec:
  driver:
    driver_loader:
      repo_server: vault.habana.ai
      repo_path: artifactory/gaudi-installer/repos
      mlnx_ofed_repo_path: artifactory/gaudi-installer/deps
      mlnx_ofed_version: mlnx-ofed-5.8-2.0.3.0-rhel8.4-x86_64.tar.gz
      images:
        ubuntu_22.04: {repository: docker.io/ubuntu, tag: "22.04"}
        ubuntu_24.04: {repository: docker.io/ubuntu, tag: "24.04"}
        rhel_9.2: {repository: docker.io/redhat/ubi9, tag: "9.2"}
        rhel_9.4: {repository: docker.io/redhat/ubi9, tag: "9.4"}
        rhel_9.6: {repository: docker.io/redhat/ubi9, tag: "9.6"}
  feature_discovery: {nfd_plugin: false}
  metric_exporter: {port: 41611, interval: 20}

# `kind` is that of Intel's README, for as long as no DaemonSet shows what it mounts.
bmc: {name: bmc-metric-conf, key: config.json, kind: ConfigMap}
