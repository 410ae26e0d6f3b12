"""The planner's input, from the cluster and the fabric as they are now. It only reads."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._errors import FleetError
from .._kube.client import Cluster
from .._kube.nodes import quantity, read_node
from .._kube.objects import Object, condition, dig
from .._pools import names
from .._pools.devices import asked
from .._pools.usage import LIVE_PODS
from .composition import Fabric, System
from .planner import Demand, Machine
from .settings import FabricSettings, Share

GPU = "nvidia.com/gpu"
# On a node in the middle of a move: the number of its GPUs that are not the fabric's. Also the key of the taint.
MOVING = names.PREFIX + "fabric"
IDLE_SINCE = names.PREFIX + "fabric-idle-since"


@dataclass
class Survey:
    nodes: dict[str, Object] = field(default_factory=dict)
    machines: dict[str, Machine] = field(default_factory=dict)
    demands: list[Demand] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)

    @property
    def unfinished(self) -> list[str]:
        """Nodes that an earlier run left in the middle of a move."""
        return [name for name in self.machines if annotation(self.nodes[name], MOVING) is not None]


def annotation(node: Object, key: str) -> str | None:
    return dig(node, "metadata", "annotations", key)


def gpus_in_use(cluster: Cluster, node: str) -> int:
    pods = cluster.each("v1", "Pod", fields=f"spec.nodeName={node},{LIVE_PODS}")
    return sum(sum(asked(pod).values()) for pod in pods)


def survey(cluster: Cluster, fabric: Fabric, settings: FabricSettings) -> Survey:
    found = Survey()
    for name, share in settings.nodes.items():
        raw = cluster.get("v1", "Node", name)
        if raw is None:
            found.held_back.append(f"{name} of gpu_fabric_nodes is no Node of this cluster")
            continue
        found.nodes[name] = raw
        system, node = _system(raw, share, fabric.systems), read_node(raw)
        attached = sum(block.gpus for block in fabric.blocks if block.system == system.uri)
        offered, moving = node.offers.get(GPU, 0), annotation(raw, MOVING)
        if not node.ready or (moving is None and dig(raw, "spec", "unschedulable")):
            found.held_back.append(f"{name} is cordoned or not Ready, so its GPUs stay as they are")
        elif moving is None and (
            names.DIVISION in node.labels or not offered or offered != max(node.count or 0, attached)
        ):
            found.held_back.append(
                f"{name} offers {offered} whole NVIDIA GPUs and has {attached} of the fabric's. "
                "Only a node that offers all of its GPUs, and at least one, takes part"
            )
        else:
            since = annotation(raw, IDLE_SINCE)
            idle_for = time.time() - quantity(since) if since else 0
            found.machines[name] = Machine(
                name,
                system.uri,
                share.least,
                share.most,
                node.model or "",
                system.zones,
                built_in=offered - attached if moving is None else quantity(moving),
                used=gpus_in_use(cluster, name),
                overdue=idle_for >= settings.grace,
            )
    found.demands = _demands(cluster, {name: found.nodes[name] for name in found.machines})
    return found


def _system(node: Object, share: Share, systems: Sequence[System]) -> System:
    name, uuid = node["metadata"]["name"], dig(node, "status", "nodeInfo", "systemUUID", default="").lower()
    if share.system:
        matches = [system for system in systems if system.uri.rpartition("/")[2] == share.system]
    else:
        matches = [system for system in systems if uuid and system.uuid == uuid]
        matches = matches or [system for system in systems if system.hostname == name]
    if len(matches) != 1:
        known = ", ".join(system.uri.rpartition("/")[2] for system in systems)
        raise FleetError(
            f"Node {name} matches {len(matches)} of the fabric's systems ({known}). "
            f"Give its Id in gpu_fabric_nodes.{name}.system."
        )
    if not matches[0].composable:
        raise FleetError(
            f"The fabric's system for node {name} has no AddResourceBlock and RemoveResourceBlock actions."
        )
    return matches[0]


def _demands(cluster: Cluster, nodes: Mapping[str, Object]) -> list[Demand]:
    """Only pods of a pool count: a quota has admitted them."""
    waiting = [
        pod
        for pod in cluster.each("v1", "Pod", fields="status.phase=Pending,spec.nodeName=")
        if GPU in asked(pod)
        and condition(pod, "PodScheduled").get("reason") == "Unschedulable"
        and "deletionTimestamp" not in pod["metadata"]
    ]
    waiting.sort(key=lambda pod: (-pod["spec"].get("priority", 0), pod["metadata"]["creationTimestamp"]))
    demands = []
    for pod in waiting:
        suitable = tuple(name for name, node in nodes.items() if _suits(pod["spec"], node))
        if suitable and _within_quota(cluster, pod):
            demands.append(Demand("{namespace}/{name}".format(**pod["metadata"]), asked(pod)[GPU], suitable))
    return demands


def _suits(spec: Object, node: Object) -> bool:
    def tolerated(taint: Object) -> bool:
        return any(
            one.get("key") in (None, taint["key"])
            and one.get("effect") in (None, taint["effect"])
            and (one.get("operator") == "Exists" or one.get("value") == taint.get("value"))
            for one in spec.get("tolerations") or []
        )

    taints = [one for one in dig(node, "spec", "taints", default=[]) if one["effect"] != "PreferNoSchedule"]
    selected = (spec.get("nodeSelector") or {}).items() <= node["metadata"]["labels"].items()
    return selected and all(taint["key"] == MOVING or tolerated(taint) for taint in taints)


def _within_quota(cluster: Cluster, pod: Object) -> bool:
    """The quota may have been lowered since the pod was admitted."""
    name = pod["spec"].get("priorityClassName", "")
    if not name.startswith(names.CLASS_PREFIX):
        return False
    quota = cluster.get("v1", "ResourceQuota", name, pod["metadata"]["namespace"])
    used, limit = (dig(quota, *path, f"requests.{GPU}", default=0) for path in (("status", "used"), ("spec", "hard")))
    return quota is not None and quantity(used) <= quantity(limit)
