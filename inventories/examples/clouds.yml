---
# Managed clusters, with no SSH. See docs/clouds.md.
accel_clusters:
  vars:
    accel_kubeconfig: ~/.kube/clouds
    accel_reboot: auto
  hosts:
    eks: {accel_context: eks-training, accel_intent: multiNodeTraining}
    # Its GPU node pool is scaled to zero, so the model has to be named.
    gke: {accel_context: gke-serving, accel_intent: inference, accel_accelerator: l4}
    # Its pool was made with --gpu-driver none.
    aks: {accel_context: aks-training, accel_driver_owner: operator}
    oke: {accel_context: oke-training}
