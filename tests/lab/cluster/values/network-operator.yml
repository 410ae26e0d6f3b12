---
nfd: {enabled: true, deployNodeFeatureRules: true}
upgradeCRDs: true
sriovNetworkOperator: {enabled: false}
operator:
  repository: nvcr.io/nvidia/cloud-native
  image: network-operator
  cniBinDirectory: /opt/cni/bin
  cniNetworkDirectory: /etc/cni/net.d
  tolerations: [&control {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}]
node-feature-discovery:
  worker:
    tolerations: [*control, {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
    config:
      sources:
        pci: {deviceClassWhitelist: ["0300", "0302"], deviceLabelFields: [vendor]}
