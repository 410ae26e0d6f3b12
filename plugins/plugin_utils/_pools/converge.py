"""Bring a cluster's pools and teams to what is declared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import yaml

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.phrases import abridged
from .._disruption.gate import Gate
from .._kube import names
from .._kube.client import Change, Cluster
from .._kube.nodes import read_node
from .._kube.objects import Object, describe, text_diff
from .._kube.surroundings import ADMISSION, Surroundings
from .._pool_spec.chart import with_divisions
from .._pool_spec.nodes import OWN_LABELS, GpuNode
from .._pool_spec.spec import Sharing
from . import validation
from .admission import Admission, PoolOptions
from .division import Divider
from .labelling import Labeller
from .layout import Layout, lay_out
from .queues.switch import Queues, wanted_state

ADVISORY = (
    "Quotas are advisory for a container that sets NVIDIA_VISIBLE_DEVICES in a way that admission cannot see "
    "(envFrom), or that runs outside a team: NVIDIA's runtime is not known to ignore it. See docs/pools.md."
)
# Taints that come and go, and so do not say what a node is for.
PASSING_TAINTS = ("node.kubernetes.io/", names.PREFIX)


@dataclass
class PoolsOutcome:
    changes: list[str] = field(default_factory=list)
    diff: list[dict[str, str]] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    without_rdma: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pools: list[Object] = field(default_factory=list)
    # For a saved plan: the labels that change by Node, and whether a dry run has assumed the operators' work.
    labels: dict[str, dict[str, str | None]] = field(default_factory=dict)
    assumes: bool = False

    def add(self, *changes: Change | str | None) -> None:
        for change in filter(None, changes):
            self.changes.append(change if isinstance(change, str) else change.summary)
            self.diff += [] if isinstance(change, str) else [change.diff]


def survey(cluster: Cluster, around: Surroundings) -> tuple[list[GpuNode], Labeller]:
    """One pass over the nodes, of which only labels and taints are kept."""
    nodes, labeller = [], Labeller(cluster)
    for raw in cluster.each("v1", "Node"):
        labeller.note(raw)
        if node := GpuNode.of(read_node(raw), around):
            nodes.append(node)
    return nodes, labeller


def refuse_forgetting_teams(cluster: Cluster) -> None:
    """Refuse an unset accel_teams where the cluster has teams.

    Only an empty list retires every team. A blank survey answer must not.
    """
    if teams := [one["metadata"]["name"] for one in cluster.each("v1", "Namespace", labels=names.TEAM)]:
        raise FleetError(
            f"accel_teams is not set, but this cluster has the teams {abridged(teams, 5, ', ')}. "
            "List them, or retire them all with accel_teams: []."
        )


def preflight(cluster: Cluster, sharing: Sharing, queues: bool | None = None) -> None:
    """Make the refusals that do not depend on what the operators have yet to do."""
    around = Surroundings.read(cluster)
    _check_cluster(cluster, sharing, around)
    wanted_state(cluster, sharing, queues, around)
    bare = {name: replace(pool, mig=None, time_slices=None, rdma=False) for name, pool in sharing.pools.items()}
    lay_out(Sharing(bare, {}), [node for node in survey(cluster, around)[0] if node.offered], around)


def converge(gate: Gate, sharing: Sharing, options: PoolOptions) -> PoolsOutcome:
    """Bring the cluster's pools and teams to what is declared.

    Every refusal comes before the first write. No pools at all removes everything but the namespaces.
    """
    cluster = gate.cluster
    around = Surroundings.read(cluster)
    _check_cluster(cluster, sharing, around)
    around, assumed = _after_operators(cluster, sharing, around)
    nodes, labeller = survey(cluster, around)
    layout = lay_out(sharing, nodes, around)
    queues = Queues(gate, sharing, layout, around, options.queues, options.timeout)
    admission = Admission(gate, sharing, layout, around, options, queues, _has_spare_node(labeller, layout))
    plans = [admission.plan(stage) for stage in queues.stages()]

    outcome = PoolsOutcome(notes=[*assumed, *layout.notes], pools=[_summary(layout, name) for name in layout.pools])
    outcome.without_rdma, outcome.assumes = layout.without_rdma, bool(assumed)
    outcome.pending += [
        f"team {name} is not isolated, since that would cut its running pods off. Set its open_to to the namespaces "
        "that may reach them, or to []"
        for name in admission.exposed
    ]
    outcome.add(*queues.prepare())
    for plan in plans:
        outcome.add(*admission.apply(plan))
    outcome.add(*queues.finish())
    outcome.notes += queues.notes
    outcome.pending += queues.pending

    divider = Divider(gate, around, layout, labeller)
    _place_nodes(nodes, divider, outcome, labelled=bool(sharing.pools))
    divider.divide(options.timeout)
    _record_nodes(divider, outcome)
    _explain(sharing, layout, around, admission.retired, outcome)
    return outcome


def _check_cluster(cluster: Cluster, sharing: Sharing, around: Surroundings) -> None:
    if sharing.pools and not cluster.serves(f"{ADMISSION}/v1", validation.KIND):
        raise FleetError(f"Pools need Kubernetes 1.30 or later, for {validation.KIND}. This is {cluster.version()}.")
    if around.gpu_namespace in sharing.teams:
        raise FleetError(f"Team {around.gpu_namespace} would take over the GPU Operator's namespace. Rename the team.")
    classes = {one["metadata"]["name"]: one for one in cluster.each("scheduling.k8s.io/v1", "PriorityClass")}
    for pool in sharing.pools.values():
        taken = classes.get(names.class_of(pool.name))
        if taken and dig(taken, "metadata", "labels", names.PART) != names.PART_VALUE:
            raise FleetError(
                f"Pool {pool.name} needs the name of {describe(taken)}, which is not ours. Rename the pool."
            )


def _after_operators(cluster: Cluster, sharing: Sharing, around: Surroundings) -> tuple[Surroundings, list[str]]:
    """The cluster as the operators' stage will leave it.

    In check mode the operators' stage has changed nothing, so what it would supply is assumed, with a note.
    """
    notes = []
    for pool in sharing.pools.values():
        if pool.runtime_class and not cluster.get("node.k8s.io/v1", "RuntimeClass", pool.runtime_class):
            notes.append(f"Pool {pool.name} names the RuntimeClass {pool.runtime_class}, which does not exist.")
            if not cluster.check_mode:
                raise FleetError(f"{notes[0]} Create it, or remove runtime_class.")
    assumed = with_divisions(sharing.pools.values(), around.gpu_operator or {})
    if cluster.check_mode and assumed != (around.gpu_operator or {}):
        notes.append(
            "This plan assumes that the GPU Operator's stage runs first, as in site.yml, for the divided pools."
        )
        return replace(around, gpu_operator=assumed), notes
    return around, notes


def _has_spare_node(labeller: Labeller, layout: Layout) -> bool:
    """Whether a plain CPU pod could run outside the pools."""
    return any(
        all(one["effect"] == "PreferNoSchedule" or one["key"].startswith(PASSING_TAINTS) for one in taints)
        for name, taints in labeller.taints.items()
        if name not in layout.pool_of
    )


def _place_nodes(nodes: Sequence[GpuNode], divider: Divider, outcome: PoolsOutcome, labelled: bool) -> None:
    labeller, pool_of = divider.labeller, divider.layout.pool_of
    interim = divider.plan(nodes)
    wanted: dict[str, dict[str, str | None]] = {name: dict.fromkeys(OWN_LABELS) for name in labeller.labels}
    for node in nodes:
        pool = interim.get(node.name, pool_of[node.name].name if node.name in pool_of else None)
        # These keep the card's count and memory, which discovery stops showing once the node is divided.
        topology = node.topology() if labelled else dict.fromkeys(node.topology())
        wanted[node.name] = {names.POOL: pool, **topology}
    labeller.label(wanted)
    for name in labeller.labels:
        tainted = name in pool_of and pool_of[name].owner.taint
        if labeller.taint(name, tainted):
            outcome.changes.append(f"{'taint' if tainted else 'untaint'} Node {name}")


def _record_nodes(divider: Divider, outcome: PoolsOutcome) -> None:
    for change in divider.changes:
        outcome.add(change)
    outcome.pending += divider.pending
    if differences := divider.labeller.differences():
        outcome.changes.append(f"label Nodes {abridged(list(differences), 5, ', ')}")
        outcome.labels = {name: dict(after) for name, (_before, after) in differences.items()}
        # Nodes that change alike share one entry, so that a large cluster's diff can be read.
        alike: dict[str, list[str]] = {}
        for name, sides in differences.items():
            alike.setdefault(repr(sides).replace(repr(name), ""), []).append(name)
        for group in alike.values():
            before, after = ({k: v for k, v in side.items() if v is not None} for side in differences[group[0]])
            outcome.diff.append(text_diff(f"labels of Nodes {abridged(group, 5, ', ')}", before, after))


def _summary(layout: Layout, name: str) -> Object:
    pool = layout.pools[name]
    return {
        "name": name,
        "borrows": pool.owner.name if pool.borrows else None,
        "nodes": len(pool.nodes),
        "resources": list(pool.resources),
        "rdma": pool.rdma and pool.rdma.resource,
        "network": pool.rdma and pool.rdma.network,
    }


def _explain(
    sharing: Sharing, layout: Layout, around: Surroundings, retired: Sequence[str], outcome: PoolsOutcome
) -> None:
    if retired:
        outcome.notes.append(
            f"No longer teams, so without members or new GPU pods: {abridged(retired, 5, ', ')}. "
            f"To release such a namespace, remove its label {names.TEAM} and run again."
        )
    nvidia = any(node.vendor == "nvidia" for pool in layout.pools.values() for node in pool.nodes)
    if sharing.teams and nvidia and not around.ignores_device_variable:
        outcome.warnings.append(ADVISORY)
    for pool in layout.pools.values() if not around.mutating else ():
        if pool.resources:
            outcome.notes.append(
                f"This cluster has no mutating policies, so a GPU pod in pool {pool.name} must say itself:\n"
                + yaml.safe_dump(pool.pod(), sort_keys=False).rstrip()
            )
