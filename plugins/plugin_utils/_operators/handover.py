"""Take the operators' pods off a drained node whose driver, toolkit or RDMA stack moves to the host."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...module_utils._errors import FleetError
from .._kube.client import Cluster
from .._kube.objects import dig
from .._kube.record import owner_label
from .._kube.waiting import wait_for
from .networks import NIC_POLICY
from .site import GATES

POD_PREFIXES = {
    "driver": ("nvidia-driver-daemonset", "nvidia-gpu-driver", "nvidia-vgpu-driver"),
    "toolkit": ("nvidia-container-toolkit-daemonset",),
    "rdma": ("mofed-",),
}


def release_node(
    cluster: Cluster,
    name: str,
    owners: Mapping[str, str],
    timeout: float = 600,
    progress: Callable[[str], None] | None = None,
) -> list[str]:
    """Returns the components that an operator gave up. `owners` are the ones that the node is about to have."""

    def running() -> dict[str, str]:
        pods = [
            pod["metadata"]["name"]
            for pod in cluster.each("v1", "Pod", fields=f"spec.nodeName={name}", metadata_only=True)
        ]
        return {
            component: pod
            for component, prefixes in POD_PREFIXES.items()
            for pod in pods
            if owners.get(component) == "host" and pod.startswith(prefixes)
        }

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
