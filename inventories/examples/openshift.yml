---
# OpenShift, whose operators come through OLM. See docs/clouds.md.
accel_clusters:
  hosts:
    openshift:
      accel_kubeconfig: ~/.kube/openshift
      accel_reboot: auto
      gpu_operator_olm: {approval: Manual}
