---
# Who owns a component on a node that no run has recorded. The first rule that names the component wins;
# with none, the operator does. `fixed` components cannot be the operator's.
rules:
  - when: {os: [cos]}
    owners: {driver: image, rdma: image}
    fixed: [driver, rdma]
    hint: On COS the driver is Google's, so the node pool must install it, or Google's installer DaemonSet must run.
  - when: {os: [amzn, bottlerocket, talos, flatcar]}
    owners: {driver: image, toolkit: image, rdma: image}
    fixed: [driver, rdma]
    hint: The GPU Operator has no driver for this system, so the nodes need an image with driver and toolkit.
  - when: {service: [gke], labels: {cloud.google.com/gke-gpu-driver-version: [default, latest]}}
    owners: {driver: image}
  - when: {service: [aks]}
    owners: {driver: image, toolkit: image}
    hint: AKS's stock GPU image is assumed. For a pool made with --gpu-driver none, set accel_driver_owner to operator.
  - when: {service: [oke], os: [ol]}
    owners: {driver: image, rdma: image}
    hint: Oracle's GPU image is assumed. For an image without a driver, set accel_driver_owner to operator.
  - when: {service: [oke, gke, eks]}
    owners: {rdma: image}
