---
title: Node Feature Discovery
repository: oci://registry.k8s.io/nfd/charts
chart: node-feature-discovery
version: 0.19.0
release: node-feature-discovery
namespace: node-feature-discovery
namespace_labels:
  pod-security.kubernetes.io/enforce: privileged

defaults:
  worker:
    # Accelerator nodes are often tainted, and they are the ones that matter here.
    tolerations:
      - {operator: Exists, effect: NoSchedule}
    config:
      sources:
        pci:
          # Ethernet, InfiniBand, display controllers and processing accelerators.
          deviceClassWhitelist: ["0200", "0207", "03", "12"]
          deviceLabelFields: [vendor]
