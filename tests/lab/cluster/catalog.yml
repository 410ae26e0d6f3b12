---
# The packages that the lab's OpenShift offers. The first channel is the default. `definitions` are components of crds.py.
gpu-operator-certified:
  source: certified-operators
  channels: {v26.3: 26.3.1, stable: 26.3.1, v25.10: 25.10.1}
  modes: [OwnNamespace, SingleNamespace]
  definitions: {gpu-operator: v26.3.3}
  deployment: gpu-operator
  labels: {nvidia.com/gpu-driver-upgrade-drain.skip: "true"}
  image: nvcr.io/nvidia/gpu-operator
  examples:
    - apiVersion: nvidia.com/v1
      kind: ClusterPolicy
      metadata: {name: gpu-cluster-policy}
      spec:
        operator: {use_ocp_driver_toolkit: true}
        cdi: {enabled: true}
        daemonsets: {updateStrategy: RollingUpdate}
        driver:
          enabled: true
          useNvidiaDriverCRD: false
          upgradePolicy:
            autoUpgrade: true
            maxParallelUpgrades: 1
            maxUnavailable: 25%
            podDeletion: {deleteEmptyDir: false, force: false, timeoutSeconds: 300}
            drain: {enable: false, deleteEmptyDir: false, force: false, timeoutSeconds: 300}
        dcgm: {enabled: true}
        dcgmExporter: {enabled: true}
        devicePlugin: {enabled: true}
        gfd: {enabled: true}
        mig: {strategy: single}
        migManager: {enabled: true}
        nodeStatusExporter: {enabled: true}
        toolkit: {enabled: true}

nvidia-network-operator:
  source: certified-operators
  channels: {stable: 26.4.1, v26.4: 26.4.1}
  modes: [OwnNamespace, SingleNamespace]
  definitions: {network-operator: null}
  deployment: nvidia-network-operator-controller-manager
  labels: {nvidia.com/ofed-driver-upgrade-drain.skip: "true"}
  image: nvcr.io/nvidia/cloud-native/network-operator

habana-ai-operator:
  source: certified-operators
  channels: {stable: 1.24.0-1007, "1.24": 1.24.0-1007, "1.23": 1.23.0-695}
  modes: [OwnNamespace]
  definitions: {gaudi-base-operator: 1.24.0-1007}
  deployment: habana-ai-operator-controller-manager
  image: docker.io/intel/gaudi-base-operator

amd-gpu-operator:
  source: certified-operators
  channels: {alpha: 1.4.1}
  modes: [AllNamespaces]
  definitions: {amd-gpu-operator: null}
  deployment: amd-gpu-operator-controller-manager
  image: docker.io/rocm/amd-gpu-operator

nfd:
  source: redhat-operators
  channels: {stable: 4.21.0}
  modes: [OwnNamespace, SingleNamespace]
  definitions: {openshift-nfd-operator: null, node-feature-discovery: null}
  deployment: nfd-controller-manager
  image: openshift/cluster-nfd-operator

kernel-module-management:
  source: redhat-operators
  channels: {stable: 2.5.0}
  modes: [AllNamespaces]
  definitions: {kmm: null}
  deployment: kmm-operator-controller
  image: kmm/kernel-module-management-operator

sriov-network-operator:
  source: redhat-operators
  channels: {stable: 4.21.0}
  modes: [OwnNamespace, SingleNamespace]
  definitions: {sriov-network-operator: null}
  deployment: sriov-network-operator
  image: openshift/sriov-network-operator
