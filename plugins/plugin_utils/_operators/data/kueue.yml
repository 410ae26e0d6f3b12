---
title: Kueue controller
repository: oci://registry.k8s.io/kueue/charts
chart: kueue
version: 0.19.2
release: kueue
namespace: kueue-system
kinds: [[v1, ResourceQuota]]
# The chart always has these. While they do not answer, no namespace of the cluster can finish its deletion.
omits: [[apiregistration.k8s.io/v1, APIService]]
defaults:
  controllerManager:
    replicas: 2
    featureGates: [{name: VisibilityOnDemand, enabled: false}]
    manager:
      priorityClassName: system-cluster-critical
      # It keeps every pod of the cluster in memory.
      resources: {limits: {memory: 4Gi}}
# GKE lets a namespace use the critical classes only under a quota for them.
quota:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]
# The other keys of its configuration. It does not start with one that it does not know.
settings: [waitForPodsReady, fairSharing, admissionFairSharing, objectRetentionPolicies, featureGates, multiKueue,
           internalCertManagement, visibilityServer, pprofBindAddress, tls, namespace]
# The chart takes its configuration as one text, so this repeats the chart's own settings.
config:
  apiVersion: config.kueue.x-k8s.io/v1beta2
  kind: Configuration
  health: {healthProbeBindAddress: ":8081"}
  metrics: {bindAddress: ":8443"}
  webhook: {port: 9443}
  leaderElection: {leaderElect: true, resourceName: c1f6bfd2.kueue.x-k8s.io}
  controller:
    groupKindConcurrency:
      Job.batch: 5
      Pod: 5
      Workload.kueue.x-k8s.io: 10
      LocalQueue.kueue.x-k8s.io: 5
      ClusterQueue.kueue.x-k8s.io: 5
      ResourceFlavor.kueue.x-k8s.io: 1
  clientConnection: {qps: 300, burst: 500}
