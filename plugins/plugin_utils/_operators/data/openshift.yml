---
# What OpenShift's catalogues offer, by role. A role that is not here is installed from its chart.
# `channel` may name the version's {line}. With a `version`, that one is installed unless the user names another; with
# only a `line`, the newest of that line.
packages:
  feature_discovery:
    name: nfd
    source: redhat-operators
    channel: stable
    csv_prefix: nfd.
    namespace: openshift-nfd
  gpu_operator:
    name: gpu-operator-certified
    source: certified-operators
    channel: v{line}
    line: "26.3"
    namespace: nvidia-gpu-operator
  network_operator:
    name: nvidia-network-operator
    source: certified-operators
    channel: v{line}
    version: 26.4.1
    namespace: nvidia-network-operator
  gaudi_operator:
    name: habana-ai-operator
    source: certified-operators
    channel: "{line}"
    version: 1.24.0-1007
    namespace: habana-ai-operator
  amd_operator:
    name: amd-gpu-operator
    source: certified-operators
    channel: alpha
    namespace: openshift-amd-gpu
    all_namespaces: true

# Other operators that a role needs: always, or when it would switch on the chart value `when`.
companions:
  amd_operator:
    - name: kernel-module-management
      source: redhat-operators
      channel: stable
      namespace: openshift-kmm
      all_namespaces: true
  network_operator:
    - name: sriov-network-operator
      source: redhat-operators
      channel: stable
      namespace: openshift-sriov-network-operator
      when: [sriovNetworkOperator, enabled]

sriov:
  namespace: openshift-sriov-network-operator
  prefix: openshift.io
  config: {enableInjector: true, enableOperatorWebhook: true}

# These run privileged pods and bring no security context constraints of their own.
privileged: [gaudi_operator, nodewright]

gpu_policy:
  # Values that only the chart's templates read.
  chart_only: [nfd, node-feature-discovery, platform, clusterPolicy, gpuCluster]
  required: [daemonsets, dcgm, dcgmExporter, devicePlugin, driver, gfd, nodeStatusExporter, operator, toolkit]
  driver_image: {repository: nvcr.io/nvidia, image: driver}
  # Sections whose `config` the chart turns into a ConfigMap, and the key under which a plain text goes.
  config_maps: {devicePlugin: null, migManager: config.yaml, dcgmExporter: dcgm-metrics.csv}
