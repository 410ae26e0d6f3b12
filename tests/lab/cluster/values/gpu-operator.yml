---
# The values of the GPU Operator's chart that the lab knows without the vendor's own file.
platform: {openshift: false}
nfd: {enabled: true, nodefeaturerules: false}
psa: {enabled: false}
cdi: {enabled: true, nriPluginEnabled: false}
hostPaths: {rootFS: /, driverInstallDir: /run/nvidia/driver}
clusterPolicy: {deployCR: true}
gpuCluster: {deployCR: false}
draDriver: {computeDomains: {enabled: true}}
extraObjects: []
daemonsets:
  priorityClassName: system-node-critical
  tolerations: [&gpu {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
operator:
  repository: nvcr.io/nvidia
  image: gpu-operator
  priorityClassName: system-node-critical
  runtimeClass: nvidia
  upgradeCRD: true
  cleanupCRD: false
  use_ocp_driver_toolkit: false
  tolerations: [&control {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}]
driver:
  enabled: true
  repository: nvcr.io/nvidia
  image: driver
  version: 595.91.07
  imagePullSecrets: []
  env: []
  kernelModuleType: auto
  usePrecompiled: false
  nvidiaDriverCRD: {enabled: false, deployDefaultCR: true, driverType: gpu, nodeSelector: {}}
  rdma: {enabled: false, useHostMofed: false}
  licensingConfig: {secretName: "", nlsEnabled: true}
  kernelModuleConfig: {name: ""}
  certConfig: {name: ""}
  secretEnv: ""
  upgradePolicy:
    autoUpgrade: true
    maxParallelUpgrades: 1
    maxUnavailable: 25%
    waitForCompletion: {timeoutSeconds: 0, podSelector: ""}
    gpuPodDeletion: {force: false, timeoutSeconds: 300, deleteEmptyDir: false}
    drain: {enable: false, force: false, timeoutSeconds: 300, deleteEmptyDir: false}
toolkit: {<<: &operand {repository: nvcr.io/nvidia, image: operand, version: v1}, enabled: true, version: v1.20.0, env: [], installDir: /usr/local/nvidia}
devicePlugin: {<<: *operand, enabled: true, env: [], config: {create: false, name: "", default: "", data: {}}}
validator: {<<: *operand, env: [], plugin: {env: []}}
gfd: {<<: *operand, enabled: true}
dcgm: {enabled: false}
dcgmExporter: {<<: *operand, enabled: true, serviceMonitor: {enabled: true}}
mig: {strategy: single}
migManager: {<<: *operand, enabled: true, env: [], config: {default: all-disabled, create: false, name: "", data: {}}}
nodeStatusExporter: {enabled: false}
gds: {enabled: false}
gdrcopy: {enabled: false}
node-feature-discovery:
  priorityClassName: system-node-critical
  worker:
    tolerations: [*control, *gpu]
    config:
      sources:
        pci: {deviceClassWhitelist: ["02", "0200", "0207", "0300", "0302"], deviceLabelFields: [vendor]}
