"""Divide nodes by MIG or time-slicing, or make them whole again.

A node leaves its pool first, so that no team's pod lands on it meanwhile, and joins its pool last, once it offers what
it should. A node with a division label and no pool label is therefore in transition, and any later run takes it up.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from .._base.nested import dig
from .._base.phrases import abridged
from .._base.waiting import wait_for
from .._disruption.gate import Disruption, Gate
from .._disruption.outages import MIG_MANAGER
from .._kube import names
from .._kube.client import Change, Cluster
from .._kube.devices import gpu_users, is_accelerator
from .._kube.nodes import Node, read_node
from .._kube.surroundings import Surroundings
from .._kube.vendor_names import MIG_CONFIG, MIG_STATE, PLUGIN_CONFIG_LABEL, mig_manager_reboots
from .._pool_spec.chart import SLICES_KEY, slicing_config
from .._pool_spec.chart import WHOLE as WHOLE_CONFIG
from .._pool_spec.nodes import GpuNode
from .._pool_spec.spec import Pool
from .labelling import Labeller, Labels
from .layout import Layout, expected_offer

PLUGIN_PODS = "app=nvidia-device-plugin-daemonset"
MIG_PODS = "app=nvidia-mig-manager"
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
    wanted[PLUGIN_CONFIG_LABEL] = f"{SLICES_KEY}{pool.time_slices}" if pool and pool.time_slices else None
    return wanted


@dataclass
class Divider:
    gate: Gate
    around: Surroundings
    layout: Layout
    labeller: Labeller
    changes: list[Change] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    # The nodes that are to change, each with its new labels. Those in `paced` go out of service for it.
    due: dict[str, tuple[GpuNode, Labels]] = field(default_factory=dict)
    paced: list[str] = field(default_factory=list)
    awaited: dict[str, GpuNode] = field(default_factory=dict)

    @property
    def cluster(self) -> Cluster:
        return self.gate.cluster

    def plan(self, nodes: Sequence[GpuNode]) -> dict[str, str | None]:
        """Find the nodes to change. Returns the pool that each is in until its turn, if any."""
        interim: dict[str, str | None] = {}
        for node in nodes:
            wanted = division_labels(self._pool(node), node.labels)
            differs = any(node.labels.get(key) != value for key, value in wanted.items())
            if not (wanted and (differs or names.POOL not in node.labels)):
                if wanted and node.ready and (fault := self._unsettled(node, node.labels, node.offered)):
                    self.pending.append(fault)
                continue
            interim[node.name] = None
            # More or fewer slices take nothing from a pod that has one.
            harmless = all(
                str(labels.get(PLUGIN_CONFIG_LABEL)).startswith(SLICES_KEY) for labels in (wanted, node.labels)
            )
            disrupts = (differs or _gave_up(node, wanted)) and not harmless
            if disrupts and self._is_busy(node.name, wanted):
                # It stays where it is: a kubelet that restarts rejects the pods of a pool that its node has left.
                interim[node.name] = node.labels.get(names.POOL)
                continue
            if not node.ready:
                self.pending.append(f"{node.name} is not Ready, and is in no pool until it is {wanted[names.DIVISION]}")
                continue
            self.due[node.name] = (node, wanted)
            if disrupts:
                self.paced.append(node.name)
                interim[node.name] = node.labels.get(names.POOL)
        return interim

    def divide(self, timeout: float) -> None:
        """Change the nodes within the budget, and let each join its pool as soon as it offers what it should."""
        with self.gate.permit([]):
            self._begin([name for name in self.due if name not in self.paced])
        disruptions = [self._disruption(*self.due[name]) for name in self.paced]
        withheld = self.gate.in_waves(disruptions, self._begin_if_idle, lambda wave: self._await(wave, timeout))
        self.pending += [
            f"{name} is not yet {self.due[name][1][names.DIVISION]}: {why}" for name, why in withheld.items()
        ]
        self._await(list(self.awaited), timeout)

    def _disruption(self, node: GpuNode, wanted: Labels) -> Disruption:
        partitions = wanted.get(MIG_CONFIG) != node.labels.get(MIG_CONFIG) or _gave_up(node, wanted)
        reboots = partitions and mig_manager_reboots(self.around.gpu_operator)
        seen = Node(node.name, node.labels, offers=node.offered)
        return Disruption("its division", [seen], MIG_MANAGER, abrupt=True, interrupts=reboots)

    @cached_property
    def _users(self) -> dict[str, list[str]]:
        return gpu_users(self.cluster)

    def _is_busy(self, name: str, wanted: Labels) -> bool:
        """Whether pods have the node's GPUs. If so, that is recorded as pending."""
        if users := self._users.get(name):
            self.pending.append(
                f"{name} becomes {wanted[names.DIVISION]} once it is idle: "
                f"its GPUs are used by {abridged(users, 3, ', ')}"
            )
        return bool(users)

    def _begin_if_idle(self, wave: Sequence[str]) -> None:
        self.labeller.label({name: {names.POOL: None} for name in wave})
        # Read after the nodes left their pools, so that no pod is missed.
        self._users = gpu_users(self.cluster)
        self._begin([name for name in wave if not self._is_busy(name, self.due[name][1])])

    def _begin(self, starting: Sequence[str]) -> None:
        due = {name: self.due[name] for name in starting}
        self.awaited |= {name: node for name, (node, _wanted) in due.items()}
        self._configure_plugin({name: wanted for name, (_node, wanted) in due.items()})
        self.labeller.label({name: wanted for name, (_node, wanted) in due.items()})
        # The plugin reads its configuration when it starts, and the MIG manager tries again only when it starts.
        self._restart(PLUGIN_PODS, [name for name, each in due.items() if _involves_slices(*each)])
        self._restart(MIG_PODS, [name for name, each in due.items() if _gave_up(*each)])

    def _await(self, wave: Sequence[str], timeout: float) -> None:
        def blockers() -> list[str]:
            faults = {}
            for raw in self.cluster.each("v1", "Node", labels=f"{names.DIVISION},!{names.POOL}"):
                if (node := self.awaited.get(raw["metadata"]["name"])) is not None:
                    seen = read_node(raw)
                    offered = {name: count for name, count in seen.offers.items() if count and is_accelerator(name)}
                    if fault := self._unsettled(node, seen.labels, offered):
                        faults[node.name] = fault
            self._admit([name for name in self.awaited if name not in faults])
            return [fault for name, fault in faults.items() if name in wave]

        if self.cluster.check_mode:
            self._admit(list(self.awaited))
        elif self.awaited:
            wait_for("the nodes to be divided", blockers, timeout, self.gate.progress)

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
        used = {
            starting.get(node, labels).get(PLUGIN_CONFIG_LABEL) or "" for node, labels in self.labeller.labels.items()
        }
        present = {key: text for key, text in (before.get("data") or {}).items() if key.startswith(SLICES_KEY)}
        wanted = {key: slicing_config(int(key.removeprefix(SLICES_KEY))) for key in used if key.startswith(SLICES_KEY)}
        # A dry run changes nothing, so each of its waves would find the same to do.
        planned = self.cluster.check_mode and any(dig(each.after, "kind") == "ConfigMap" for each in self.changes)
        if present != wanted and not planned:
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
    return bool(wanted[PLUGIN_CONFIG_LABEL] or node.labels.get(PLUGIN_CONFIG_LABEL))


def _gave_up(node: GpuNode, wanted: Labels) -> bool:
    return node.labels.get(MIG_STATE) == "failed" and node.labels.get(MIG_CONFIG) == wanted.get(MIG_CONFIG)


def _amounts(resources: Mapping[str, int | None]) -> str:
    return ", ".join(f"{count or 'some'} {name}" for name, count in resources.items()) or "no GPU"
