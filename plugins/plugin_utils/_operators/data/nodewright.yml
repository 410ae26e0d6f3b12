---
title: Nodewright operator
repository: oci://ghcr.io/nvidia/nodewright/charts
chart: nodewright
version: v0.18.0
former_charts: [skyhook-operator]
former_home: {before: "0.16", repository: "https://helm.ngc.nvidia.com/nvidia/skyhook", chart: skyhook-operator}
release: nodewright
namespace: nodewright
# Its package pods change the host.
namespace_labels:
  pod-security.kubernetes.io/enforce: privileged
# The first that the operator serves is written. From v0.18.0 a Skyhook can no longer be changed.
kinds:
  - [nodewright.nvidia.com/v1alpha1, NodeWright]
  - [skyhook.nvidia.com/v1alpha1, Skyhook]
policies:
  - [nodewright.nvidia.com/v1alpha1, NodeWright]
  - [skyhook.nvidia.com/v1alpha1, Skyhook]
renamed_in: "0.18"
overrides: [packages]

# COS mounts /var without exec, and forgets /etc at each boot.
cos_values:
  controllerManager:
    manager:
      env: {copyDirRoot: /etc/nodewright, reapplyOnReboot: "true"}

tolerations:
  - {key: dedicated, operator: Exists}
  - {key: nvidia.com/gpu, operator: Exists}
  # Nodewright passes over a node with any other taint, even one that only expresses a preference.
  - {key: accel.fleet/quarantine, operator: Exists}
  - {key: DeletionCandidateOfClusterAutoscaler, operator: Exists}
  - {key: ToBeDeletedByClusterAutoscaler, operator: Exists}

registry: ghcr.io/nvidia/skyhook-packages
# What each pinned version has a profile for. A null intent is none asked for.
packages:
  nvidia-tuned:
    version: 0.2.3
    service: [eks]
    accelerator: [h100, gb200]
    intent: [null, inference, multiNodeTraining]
    os: [ubuntu]
  nvidia-setup:
    version: 0.2.1
    service: [eks]
    accelerator: [h100, gb200]
    os: [ubuntu]
    resources: {cpuRequest: 2000m, cpuLimit: 4000m, memoryRequest: 4096Mi, memoryLimit: 8192Mi}
  nvidia-tuning-gke:
    version: 0.1.1
    service: [gke]
    accelerator: [h100, gb200]
    intent: [inference, multiNodeTraining]
  tuning: {version: 1.1.4}
  shellscript: {version: 1.1.1}
