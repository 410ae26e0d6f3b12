---
node-feature-discovery: {enabled: true}
kmm: {enabled: true, watch: true}
remediation: {enabled: true, installCRDs: true}
installdefaultNFDRule: true
crds: {defaultCR: {install: true, upgrade: false}}
draDriver: {deviceClass: {create: true}}
controllerManager:
  manager:
    image: {repository: docker.io/rocm/amd-gpu-operator, tag: v1.5.1}
    tolerations: []
deviceConfig:
  spec:
    selector: {feature.node.kubernetes.io/amd-gpu: "true"}
    driver:
      enable: false
      blacklist: false
      image: docker.io/myUserName/driverImage
      imageRegistrySecret: {}
      version: 30.20.1
      tolerations: []
      upgradePolicy: {enable: false, maxParallelUpgrades: 3, maxUnavailableNodes: 25%, rebootRequired: true}
    devicePlugin: {enableDevicePlugin: true, enableNodeLabeller: true, devicePluginTolerations: [], nodeLabellerTolerations: []}
    metricsExporter: {enable: true, tolerations: []}
    draDriver: {enable: false, tolerations: []}
