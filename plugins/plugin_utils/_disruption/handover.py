"""Take the operators' pods off a drained node whose driver, toolkit or RDMA stack moves to the host."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.waiting import wait_for
from .._kube.client import Cluster
from .._kube.record import owner_label
from .._kube.vendor_names import GATES, NIC_POLICY

POD_PREFIXES = {
    "driver": ("nvidia-driver-daemonset", "nvidia-gpu-driver", "nvidia-vgpu-driver"),
    "toolkit": ("nvidia-container-toolkit-daemonset",),
    "rdma": ("mofed-",),
}


def operator_pods(cluster: Cluster, node: str) -> dict[str, str]:
    """The components for which an operator has a pod on the Node, each with that pod's name."""
    pods = cluster.each("v1", "Pod", fields=f"spec.nodeName={node}", metadata_only=True)
    names = [pod["metadata"]["name"] for pod in pods]
    return {part: name for part, prefixes in POD_PREFIXES.items() for name in names if name.startswith(prefixes)}


def move_operators_off(
    cluster: Cluster,
    name: str,
    owners: Mapping[str, str],
    timeout: float = 600,
    progress: Callable[[str], None] | None = None,
) -> list[str]:
    """Move the operators' pods off the node for each component that the host is about to own.

    `owners` are the owners after the change. Returns the components that an operator gave up.
    """

    def running() -> dict[str, str]:
        return {part: pod for part, pod in operator_pods(cluster, name).items() if owners.get(part) == "host"}

    leaving = running()
    if not leaving:
        return []
    policy = dig(cluster.get(*NIC_POLICY), "spec", default={})
    if "rdma" in leaving and policy.get("ofedDriver") and owner_label("rdma") not in str(policy.get("nodeAffinity")):
        raise FleetError(
            f"The NicClusterPolicy runs its OFED driver on every node, so {name} cannot leave it. Add "
            f"'{owner_label('rdma')} NotIn [host]' to its spec.nodeAffinity, then run this again."
        )
    labels = {GATES[component]: "false" for component in leaving if component in GATES}
    labels |= {owner_label(component): "host" for component in leaving}
    cluster.patch("v1", "Node", name, {"metadata": {"labels": labels}})
    if not cluster.check_mode:
        wait_for(
            f"the operators to leave {name}",
            lambda: [f"{pod} still runs" for pod in running().values()],
            timeout,
            progress,
        )
    return list(leaving)
