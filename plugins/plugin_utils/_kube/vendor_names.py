"""Names that the vendors' operators define, and that rollouts need as well as the operators' roles."""

from __future__ import annotations

from typing import Any

from .._base.nested import dig

# The Node labels by which the GPU Operator is told to keep a component off a node.
GATES = {"driver": "nvidia.com/gpu.deploy.driver", "toolkit": "nvidia.com/gpu.deploy.container-toolkit"}
# The Node labels in which NVIDIA's operators keep the state of a driver's upgrade, by the operator's role.
UPGRADE_LABELS = {
    "gpu_operator": "nvidia.com/gpu-driver-upgrade-state",
    "network_operator": "nvidia.com/ofed-driver-upgrade-state",
}
# The annotation of a Node that NVSentinel has taken out.
NVSENTINEL = "quarantineHealthEvent"
MIG_STATE = "nvidia.com/mig.config.state"
WITH_REBOOT = {"name": "WITH_REBOOT", "value": "true"}
MELLANOX = "mellanox.com/v1alpha1"
NIC_POLICY = (MELLANOX, "NicClusterPolicy", "nic-cluster-policy")


def mig_manager_reboots(spec: Any) -> bool:
    """Whether a ClusterPolicy's spec lets the MIG manager reboot nodes."""
    return WITH_REBOOT in dig(spec, "migManager", "env", default=[])
