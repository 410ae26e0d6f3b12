"""Read the planner's input from the cluster and the fabric. Nothing is written."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._config.roles.fabric import Share
from .._kube import names
from .._kube.client import LIVE_PODS, Cluster
from .._kube.devices import asked
from .._kube.names import MOVING
from .._kube.nodes import quantity, read_node
from .._kube.objects import Object
from .._kube.record import QUARANTINE
from .composition import Fabric, System
from .demands import GPU, demands
from .planner import Demand, FabricNode
from .settings import FabricSettings

IDLE_SINCE = names.PREFIX + "fabric-idle-since"


@dataclass
class FabricSurvey:
    nodes: dict[str, Object] = field(default_factory=dict)
    machines: dict[str, FabricNode] = field(default_factory=dict)
    demands: list[Demand] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)

    @property
    def unfinished(self) -> list[str]:
        """Nodes that an earlier run left in the middle of a move."""
        return [name for name in self.machines if annotation(self.nodes[name], MOVING) is not None]


def annotation(node: Object, key: str) -> str | None:
    return dig(node, "metadata", "annotations", key)


def gpus_in_use(cluster: Cluster, node: str) -> int:
    return _gpus_of(_pods_on(cluster, node))


def survey(cluster: Cluster, fabric: Fabric, settings: FabricSettings) -> FabricSurvey:
    found, running, owners = FabricSurvey(), {}, dict[str, str]()
    for name, share in settings.nodes.items():
        raw = cluster.get("v1", "Node", name)
        if raw is None:
            found.held_back.append(f"{name} of gpu_fabric_nodes is no Node of this cluster")
            continue
        found.nodes[name] = raw
        system, node = _system(raw, share, fabric.systems), read_node(raw)
        if owners.setdefault(system.uri, name) != name:
            raise FleetError(
                f"Nodes {owners[system.uri]} and {name} both match the fabric's {system.uri}. "
                "Give each its own `system` in gpu_fabric_nodes."
            )
        attached = fabric.count_of(system.uri)
        offered, moving = node.offers.get(GPU, 0), annotation(raw, MOVING)
        if not node.ready or (moving is None and dig(raw, "spec", "unschedulable")):
            found.held_back.append(f"{name} is cordoned or not Ready, so its GPUs stay as they are")
        elif moving is None and QUARANTINE in node.taints:
            found.held_back.append(f"{name} is in quarantine, so its GPUs go to no other node")
        elif moving is None and (
            names.DIVISION in node.labels or not offered or offered != max(node.count or 0, attached)
        ):
            found.held_back.append(
                f"{name} offers {offered} whole NVIDIA GPUs and has {attached} of the fabric's. "
                "Only a node that offers all of its GPUs, and at least one, takes part"
            )
        else:
            running[name] = _pods_on(cluster, name)
            since = annotation(raw, IDLE_SINCE)
            idle_for = time.time() - quantity(since) if since else 0
            found.machines[name] = FabricNode(
                name,
                system.uri,
                share.least,
                share.most,
                node.model or "",
                system.zones,
                built_in=offered - attached if moving is None else quantity(moving),
                used=_gpus_of(running[name]),
                overdue=idle_for >= settings.grace,
            )
    found.demands = list(demands(cluster, {name: found.nodes[name] for name in running}, running))
    return found


def _pods_on(cluster: Cluster, node: str) -> list[Object]:
    return cluster.list("v1", "Pod", fields=f"spec.nodeName={node},{LIVE_PODS}")


def _gpus_of(pods: Iterable[Object]) -> int:
    return sum(sum(asked(pod).values()) for pod in pods)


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
