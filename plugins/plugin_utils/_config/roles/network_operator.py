"""The variables of the role network_operator."""

from __future__ import annotations

from ..._base.inputs import flag
from ..declaration import variable
from ..readers import a_list, a_map_with, matching
from .operator import OlmVariables, OperatorVariables, VersionCheck, waiting


class NetworkOperatorVariables(VersionCheck, OlmVariables, OperatorVariables):
    """Install NVIDIA's Network Operator, its NicClusterPolicy and secondary networks.

    Writes the NicClusterPolicy and the secondary networks, and waits until each node offers RDMA.
    """

    prefix = "network_operator_"

    timeout = waiting(1800)
    networks = variable(
        a_list,
        "Secondary networks, each with a `name`, a `type` (macvlan, ipoib, host-device or sriov) and a `subnet`. "
        "Unset leaves them as they are, and `[]` removes ours.",
    )
    shared_devices = variable(
        flag, "Run the shared RDMA device plugin. Unset runs it unless every network gives pods devices of their own."
    )
    shared_resource = variable(
        matching(r"\w+", "a name of letters, digits and underscores"),
        "Its resource's name under `rdma/`. Unset keeps the running one, and starts with `rdma_shared_device_a`.",
    )
    multus = variable(flag, "Run Multus. Unset runs it where there are networks and the cluster has none.")
    ofed_version = variable(
        matching(r"\w[\w.-]*", "a tag of the doca-driver image"),
        "The tag of the doca-driver image. Unset keeps the running one, and starts with the release's.",
    )
    unload_storage_modules = variable(
        flag,
        "Let the OFED pod unload the modules of storage over RDMA. Unset keeps the running setting, and starts with "
        "false.",
    )
    policy = variable(
        a_map_with(["ofedDriver"]), "Fields of the NicClusterPolicy's spec, merged last.", default={}, remembered=True
    )
