---
controllerManager:
  tolerations: []
  manager:
    image: {repository: nvcr.io/nvidia/skyhook/operator}
    env:
      copyDirRoot: /var/lib/skyhook
      agentLogRoot: /var/log/skyhook
      reapplyOnReboot: "false"
      runtimeRequiredTaint: skyhook.nvidia.com=runtime-required:NoSchedule
imagePullSecret: ""
estimatedPackageCount: 1
estimatedNodeCount: 1
cleanup: {enabled: true}
