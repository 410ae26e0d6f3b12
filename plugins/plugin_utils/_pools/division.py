"""Divide nodes by MIG or time-slicing, or make them whole again.

A node leaves its pool first, so that no team's pod lands on it meanwhile, and joins its pool last, once it offers what
it should. A node with a division label and no pool label is therefore in transition, and any later run takes it up.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import yaml

from .._base.nested import dig
from .._base.waiting import abridged, wait_for
from .._kube import names
from .._kube.client import Change, Cluster
from .._kube.devices import gpu_users, is_accelerator, whole_resource
from .._kube.nodes import read_node
from .._kube.surroundings import Surroundings
from .._pool_spec.chart import WHOLE as WHOLE_CONFIG
from .._pool_spec.nodes import GpuNode
from .._pool_spec.spec import Pool
from .labelling import Labeller, Labels
from .layout import Layout, expected_offer

MIG_CONFIG = "nvidia.com/mig.config"
MIG_STATE = "nvidia.com/mig.config.state"
PLUGIN_CONFIG = "nvidia.com/device-plugin.config"
PLUGIN_PODS = "app=nvidia-device-plugin-daemonset"
MIG_PODS = "app=nvidia-mig-manager"
SLICES_KEY = "accel-slices-"
WHOLE = "whole"


def division_labels(pool: Pool | None, labels: Mapping[str, str]) -> Labels:
    """The operator's labels that put a node into its pool's division. It leaves alone a division that is not ours."""
    if not (pool and pool.division) and names.DIVISION not in labels:
        return {}
    wanted: dict[str, str | None] = {names.DIVISION: (pool and pool.division) or WHOLE}
    if pool and pool.mig:
        wanted[MIG_CONFIG] = f"all-{pool.mig}"
    elif MIG_CONFIG in labels:
        wanted[MIG_CONFIG] = "all-disabled"
    wanted[PLUGIN_CONFIG] = f"{SLICES_KEY}{pool.time_slices}" if pool and pool.time_slices else None
    return wanted


def slicing_config(replicas: int) -> str:
    """The device plugin's configuration for time slices.

    Slices get a name of their own, so that a pod outside the pools never takes one for a whole GPU.
    """
    resources = [{"name": whole_resource("nvidia"), "replicas": replicas}]
    slicing = {"renameByDefault": True, "failRequestsGreaterThanOne": True, "resources": resources}
    return yaml.safe_dump({"version": "v1", "sharing": {"timeSlicing": slicing}})


@dataclass
class Divider:
    cluster: Cluster
    around: Surroundings
    layout: Layout
    labeller: Labeller
    changes: list[Change] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    awaited: dict[str, GpuNode] = field(default_factory=dict)

    def start(self, nodes: Sequence[GpuNode]) -> set[str]:
        """Begin each change that can be made now. Returns the nodes that must stay out of their pool for the moment."""
        moving = {}
        for node in nodes:
            wanted = division_labels(self._pool(node), node.labels)
            differs = any(node.labels.get(key) != value for key, value in wanted.items())
            if wanted and (differs or names.POOL not in node.labels):
                moving[node.name] = (node, wanted, differs or _gave_up(node, wanted))
            elif wanted and node.ready and (fault := self._unsettled(node, node.labels, node.offered)):
                self.pending.append(fault)
        self.labeller.label({name: {names.POOL: None} for name in moving})

        # Read after the nodes left their pools, so that no pod is missed.
        users = gpu_users(self.cluster) if any(differs for _node, _unused, differs in moving.values()) else {}
        starting = {}
        for name, (node, wanted, differs) in moving.items():
            # More or fewer slices take nothing from a pod that has one.
            harmless = all(str(labels.get(PLUGIN_CONFIG)).startswith(SLICES_KEY) for labels in (wanted, node.labels))
            if differs and name in users and not harmless:
                self.pending.append(
                    f"{name} is in no pool until it is idle and can become {wanted[names.DIVISION]}: "
                    f"its GPUs are used by {abridged(users[name], 3, ', ')}"
                )
            elif not node.ready:
                self.pending.append(f"{name} is not Ready, and is in no pool until it is {wanted[names.DIVISION]}")
            else:
                starting[name] = wanted
                self.awaited[name] = node

        self._configure_plugin(starting)
        # The topology labels keep the card's count and memory, which discovery is about to stop showing.
        self.labeller.label({name: {**moving[name][0].topology(), **wanted} for name, wanted in starting.items()})
        # The plugin reads its configuration when it starts, and the MIG manager tries again only when it starts.
        self._restart(PLUGIN_PODS, [name for name in starting if _involves_slices(moving[name][0], starting[name])])
        self._restart(MIG_PODS, [name for name in starting if _gave_up(moving[name][0], starting[name])])
        return set(moving)

    def finish(self, timeout: float, progress: Callable[[str], None]) -> None:
        """Let each node join its pool as soon as it offers what it should."""

        def blockers() -> list[str]:
            faults = {}
            for raw in self.cluster.each("v1", "Node", labels=f"{names.DIVISION},!{names.POOL}"):
                if (node := self.awaited.get(raw["metadata"]["name"])) is not None:
                    seen = read_node(raw)
                    offered = {name: count for name, count in seen.offers.items() if count and is_accelerator(name)}
                    if fault := self._unsettled(node, seen.labels, offered):
                        faults[node.name] = fault
            self._admit([name for name in self.awaited if name not in faults])
            return list(faults.values())

        if self.cluster.check_mode:
            self._admit(list(self.awaited))
        elif self.awaited:
            wait_for("the nodes to be divided", blockers, timeout, progress)

    def _admit(self, settled: Sequence[str]) -> None:
        wanted = {}
        for name in settled:
            pool = self._pool(self.awaited.pop(name))
            wanted[name] = {names.POOL: pool.name if pool else None, names.DIVISION: pool.division if pool else None}
        self.labeller.label(wanted)

    def _pool(self, node: GpuNode) -> Pool | None:
        return self.layout.pool_of[node.name].owner if node.name in self.layout.pool_of else None

    def _unsettled(self, node: GpuNode, labels: Mapping[str, str], offered: Mapping[str, int]) -> str | None:
        pool = self._pool(node)
        divided = bool(pool and pool.division)
        if self.around.gpu_operator is None:
            return None
        if MIG_CONFIG in labels and labels.get(MIG_STATE, None if pool and pool.mig else "success") != "success":
            return f"{node.name} has the MIG state {labels.get(MIG_STATE, 'unset')} (see its nvidia-mig-manager pod)"
        expected = expected_offer(pool, node, self.around)
        default = dig(self.around.gpu_operator, "devicePlugin", "config", "default") or WHOLE_CONFIG
        if not divided and default != WHOLE_CONFIG and offered:
            return None  # The operator's own default decides what it offers.
        if offered.keys() == expected.keys() and all(count in (None, offered[key]) for key, count in expected.items()):
            return None
        return f"{node.name} offers {_amounts(offered)} instead of {_amounts(expected)}"

    def _configure_plugin(self, starting: Mapping[str, Labels]) -> None:
        """Keep one key for each number of slices that a node uses or is about to. The other keys are not ours."""
        name, namespace = self.around.plugin_config, self.around.gpu_namespace
        before = self.cluster.get("v1", "ConfigMap", name, namespace) if name and namespace else None
        if not name or before is None:
            return
        used = {starting.get(node, labels).get(PLUGIN_CONFIG) or "" for node, labels in self.labeller.labels.items()}
        present = {key: text for key, text in (before.get("data") or {}).items() if key.startswith(SLICES_KEY)}
        wanted = {key: slicing_config(int(key.removeprefix(SLICES_KEY))) for key in used if key.startswith(SLICES_KEY)}
        if present != wanted:
            patch = {"data": {**dict.fromkeys(present), **wanted}}
            self.changes.append(Change(before, self.cluster.patch("v1", "ConfigMap", name, patch, namespace)))

    def _restart(self, selector: str, nodes: Sequence[str]) -> None:
        """Delete the operator's own pods on these nodes. Users' pods keep their GPUs."""
        for pod in self.cluster.list("v1", "Pod", self.around.gpu_namespace, labels=selector) if nodes else ():
            metadata = pod["metadata"]
            if pod["spec"].get("nodeName") in nodes:
                deleted = self.cluster.delete("v1", "Pod", metadata["name"], metadata["namespace"])
                self.changes += [deleted] if deleted else []


def _involves_slices(node: GpuNode, wanted: Labels) -> bool:
    return bool(wanted[PLUGIN_CONFIG] or node.labels.get(PLUGIN_CONFIG))


def _gave_up(node: GpuNode, wanted: Labels) -> bool:
    return node.labels.get(MIG_STATE) == "failed" and node.labels.get(MIG_CONFIG) == wanted.get(MIG_CONFIG)


def _amounts(resources: Mapping[str, int | None]) -> str:
    return ", ".join(f"{count or 'some'} {name}" for name, count in resources.items()) or "no GPU"
