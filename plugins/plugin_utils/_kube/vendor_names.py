"""Names that the vendors' operators define, and that several features need."""

from __future__ import annotations

from typing import Any

from .._base.nested import dig

# The Node labels by which the GPU Operator is told to keep a component off a node.
GATE_PREFIX = "nvidia.com/gpu.deploy."
GATES = {"driver": GATE_PREFIX + "driver", "toolkit": GATE_PREFIX + "container-toolkit"}
# The Node labels that tell it how to divide a node's GPUs, and whether they go to containers or to virtual machines.
MIG_CONFIG = "nvidia.com/mig.config"
PLUGIN_CONFIG_LABEL = "nvidia.com/device-plugin.config"
WORKLOAD_CONFIG = "nvidia.com/gpu.workload.config"
# The Node labels in which it reports what it has found.
GPU_PRESENT = "nvidia.com/gpu.present"
GPU_PRODUCT = "nvidia.com/gpu.product"
GPU_REPLICAS = "nvidia.com/gpu.replicas"
GPU_CLIQUE = "nvidia.com/gpu.clique"
RUNNING_DRIVER = "nvidia.com/cuda.driver-version.full"
# The Node labels in which NVIDIA's operators keep the state of a driver's upgrade, by the operator's role.
UPGRADE_LABELS = {
    "gpu_operator": "nvidia.com/gpu-driver-upgrade-state",
    "network_operator": "nvidia.com/ofed-driver-upgrade-state",
}
# The annotation of a Node that NVSentinel has taken out.
NVSENTINEL = "quarantineHealthEvent"
MIG_STATE = "nvidia.com/mig.config.state"
WITH_REBOOT = {"name": "WITH_REBOOT", "value": "true"}
NV_IPAM = "nv-ipam.nvidia.com/v1alpha1"
MELLANOX = "mellanox.com/v1alpha1"
NIC_POLICY = (MELLANOX, "NicClusterPolicy", "nic-cluster-policy")


def mig_manager_reboots(spec: Any) -> bool:
    """Whether a ClusterPolicy's spec lets the MIG manager reboot nodes."""
    return WITH_REBOOT in dig(spec, "migManager", "env", default=[])
