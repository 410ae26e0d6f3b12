---
controllerManager:
  featureGates: []
  replicas: 1
  podDisruptionBudget: {enabled: false}
  manager:
    priorityClassName: null
    image: {repository: registry.k8s.io/kueue/kueue, tag: v0.19.2}
    resources: {}
managerConfig:
  controllerManagerConfigYaml: ""
