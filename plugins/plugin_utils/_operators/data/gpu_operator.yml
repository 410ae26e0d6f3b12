---
title: GPU Operator
repository: https://helm.ngc.nvidia.com/nvidia
chart: gpu-operator
version: v26.7.0
# An upgrade may go to the next line only.
release_lines: ["24.9", "25.3", "25.10", "26.3", "26.7"]
release: gpu-operator
namespace: gpu-operator
namespace_labels:
  pod-security.kubernetes.io/enforce: privileged
# Where one of these exists without a release, something else has installed the operator.
policies:
  - [nvidia.com/v1, ClusterPolicy]
  - [nvidia.com/v1alpha1, GPUCluster]
# Kinds that are deleted when they carry our label and are no longer wanted.
kinds:
  - [v1, Secret]
  - [v1, ConfigMap]
  - [v1, ResourceQuota]

driver:
  # The last branch that drives every data centre GPU.
  default: "580"
  # 620 is newer than the chart's own list. NVIDIA has released that version; its image is unconfirmed.
  versions: {"535": 535.309.01, "580": 580.173.02, "595": 595.91.07, "610": 610.57.04, "620": 620.70.06}
  last_branch: {up-to-kepler: 470, maxwell-to-volta: 580}
  open_by_default_from: 570

# The chart's own daemonsets.tolerations, which a list of ours replaces.
tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
# Users report that this line's CUDA validator has no code for these GPUs (NVIDIA/gpu-operator issue 2842).
validator_fails: {line: "26.7", series: maxwell-to-volta}
secret_env_from: "25.10"
# Sections whose image has a tag for each operating system.
built_per_system: [driver, gds, gdrcopy]

dma_buf: {kernel: "5.12"}
dra: {chart: "26.7", kubernetes: 1.34.2, branch: 580}
vgpu: {repository: nvcr.io/nvidia/vgpu, user: $oauthtoken}

# Changing these sections of a policy restarts the driver, the container engine or the MIG layout.
disruptive:
  driver: [driver, gds, gdrcopy, hostPaths, daemonsets]
  toolkit: [toolkit, cdi, daemonsets]
  mig: [mig]
harmless: [upgradePolicy]

# A layer applies when any GPU node meets its `when`.
platforms:
  - when: {service: [gke]}
    objects:
      - apiVersion: v1
        kind: ResourceQuota
        metadata: {name: gpu-operator-quota}
        spec:
          # Every GPU node runs about ten critical pods, and every node a feature discovery worker.
          hard: {pods: 100k}
          scopeSelector:
            matchExpressions:
              - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
    plugin_remedy: label the node pool gke-no-default-nvidia-gpu-device-plugin=true
  - when: {service: [gke], toolkit: [operator]}
    values:
      toolkit:
        env: [{name: RUNTIME_CONFIG_SOURCE, value: file}]
  - when: {service: [gke], driver: [image]}
    conflicts: {driver: [operator]}
    values:
      hostPaths: {driverInstallDir: /home/kubernetes/bin/nvidia}
      toolkit: {installDir: /home/kubernetes/bin/nvidia}
      cdi: {enabled: true}
      gdrcopy: {enabled: false}
    mig_reboots: true
  - when: {service: [aks], toolkit: [image]}
    values:
      operator: {runtimeClass: nvidia-container-runtime}
  - when: {service: [oke]}
    values:
      devicePlugin:
        env:
          - {name: DEVICE_LIST_STRATEGY, value: "cdi-annotations,cdi-cri,volume-mounts"}
          - {name: MOFED_ENABLED, value: "false"}
    plugin_remedy: remove the NvidiaGpuPlugin add-on or label the nodes oci.oraclecloud.com/disable-gpu-device-plugin=true
  - when: {service: [eks], model: [gb200], driver: [operator]}
    values:
      driver: {kernelModuleConfig: {name: nvidia-kernel-module-params}}
    objects:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: nvidia-kernel-module-params}
        data:
          nvidia.conf: |
            NVreg_GrdmaPciTopoCheckOverride=1
  # RKE2 documents this socket. That k3s, which has the same one, needs no more is unconfirmed.
  - when: {service: [rke2, k3s], toolkit: [operator]}
    values:
      toolkit:
        env: [{name: CONTAINERD_SOCKET, value: /run/k3s/containerd/containerd.sock}]
  - when: {service: [k0s], toolkit: [operator]}
    values:
      cdi: {enabled: true, nriPluginEnabled: true}
