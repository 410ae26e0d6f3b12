"""Names that the vendors' operators define, and that rollouts need as well as the operators' roles."""

from __future__ import annotations

# The Node labels by which the GPU Operator is told to keep a component off a node.
GATES = {"driver": "nvidia.com/gpu.deploy.driver", "toolkit": "nvidia.com/gpu.deploy.container-toolkit"}
MELLANOX = "mellanox.com/v1alpha1"
NIC_POLICY = (MELLANOX, "NicClusterPolicy", "nic-cluster-policy")
