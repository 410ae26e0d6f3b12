"""Bring a cluster's pools and teams to what is declared."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.waiting import abridged, wait_for
from .._disruption.gate import Gate
from .._kube import names
from .._kube.client import LIVE_PODS, Change, Cluster
from .._kube.nodes import read_node
from .._kube.objects import FINGERPRINT, Object, describe, text_diff
from .._kube.surroundings import ADMISSION, MUTATING_POLICY, Surroundings
from .._pool_spec.chart import with_divisions
from .._pool_spec.nodes import OWN_LABELS, GpuNode
from .._pool_spec.spec import Sharing, Team
from . import mutation, objects, probe, validation
from .division import Divider
from .labelling import Labeller
from .layout import Layout, lay_out

ADVISORY = (
    "Quotas are advisory for a container that sets NVIDIA_VISIBLE_DEVICES in a way that admission cannot see "
    "(envFrom), or that runs outside a team: NVIDIA's runtime is not known to ignore it. See docs/pools.md."
)
# Taints that come and go, and so do not say what a node is for.
PASSING_TAINTS = ("node.kubernetes.io/", names.PREFIX)


@dataclass(frozen=True)
class PoolOptions:
    grace: int = 30
    tolerations: Sequence[str] = ()
    exempt: Sequence[str] | None = None  # None: every namespace outside the teams may use GPUs
    member_rules: Sequence[Mapping[str, Any]] = ()
    timeout: int = 600


@dataclass
class PoolsOutcome:
    changes: list[str] = field(default_factory=list)
    diff: list[dict[str, str]] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    without_rdma: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pools: list[Object] = field(default_factory=list)

    def add(self, change: Change | None) -> None:
        if change:
            self.changes.append(change.summary)
            self.diff.append(change.diff)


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


def preflight(cluster: Cluster, sharing: Sharing) -> None:
    """Make the refusals that do not depend on what the operators have yet to do."""
    around = Surroundings.read(cluster)
    _check_cluster(cluster, sharing, around)
    bare = {name: replace(pool, mig=None, time_slices=None, rdma=False) for name, pool in sharing.pools.items()}
    lay_out(Sharing(bare, {}), [node for node in survey(cluster, around)[0] if node.offered], around)


def converge(gate: Gate, sharing: Sharing, options: PoolOptions) -> PoolsOutcome:
    """Bring the cluster's pools and teams to what is declared.

    Every refusal comes before the first write. No pools at all removes everything but the namespaces.
    """
    cluster, progress = gate.cluster, gate.progress
    around = Surroundings.read(cluster)
    _check_cluster(cluster, sharing, around)
    around, assumed = _after_operators(cluster, sharing, around)
    nodes, labeller = survey(cluster, around)
    layout = lay_out(sharing, nodes, around)
    namespaces = {one["metadata"]["name"]: one for one in cluster.each("v1", "Namespace", labels=names.TEAM)}
    live = {_key(one): one for kind in _kinds(around) for one in cluster.each(*kind, labels=names.OURS)}
    live.update((_key(one), one) for one in namespaces.values())

    wanted, revision = _cluster_objects(layout, around, options, _has_spare_node(labeller, layout))
    wanted = wanted if sharing.pools else []
    exposed = [name for name, team in sharing.teams.items() if _isolation_could_hurt(cluster, team, live)]
    for team in sharing.teams.values():
        own = objects.team_objects(team, layout)
        wanted += [one for one in own if one["kind"] != "NetworkPolicy" or team.name not in exposed]
    retired = sorted(namespaces.keys() - sharing.teams.keys()) if sharing.pools else []
    for name in retired:
        # It keeps its network policy as it is, and its work, but gets no more GPUs.
        for one in objects.team_objects(Team(name, {}), layout):
            if one["kind"] != "NetworkPolicy":
                wanted.append(one)
            else:
                live.pop(_key(one), None)

    outcome = PoolsOutcome(notes=[*assumed, *layout.notes], pools=[_summary(layout, name) for name in layout.pools])
    outcome.without_rdma = layout.without_rdma
    outcome.pending += [
        f"team {name} is not isolated, since that would cut its running pods off. Set its open_to to the namespaces "
        "that may reach them, or to []"
        for name in exposed
    ]
    _apply(cluster, wanted, live, outcome)
    if not sharing.pools:
        for name in namespaces:
            outcome.add(_release(cluster, namespaces[name]))
    if outcome.changes and sharing.teams and not cluster.check_mode:
        teams, mutating = sharing.teams.values(), bool(around.mutating)
        what = "the pools' policies and quotas to take effect"
        wait_for(what, lambda: probe.blockers(cluster, teams, layout, mutating, revision), options.timeout, progress)

    divider = Divider(gate, around, layout, labeller)
    _place_nodes(nodes, divider, outcome, labelled=bool(sharing.pools))
    divider.divide(options.timeout)
    _record_nodes(divider, outcome)
    _explain(sharing, layout, around, retired, outcome)
    return outcome


def _isolation_could_hurt(cluster: Cluster, team: Team, live: Collection[tuple[str, str | None, str]]) -> bool:
    """Whether a first NetworkPolicy would meet running pods, and nobody has said who needs to reach them."""
    if team.open_to is not None or any(key[:2] == ("NetworkPolicy", team.name) for key in live):
        return False
    return any(cluster.each("v1", "Pod", team.name, fields=LIVE_PODS, metadata_only=True))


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


def _kinds(around: Surroundings) -> list[tuple[str, str]]:
    """What is ours to delete, in that order: members lose their access first, and the policies go last."""
    policies = [("v1", validation.KIND), *([(around.mutating, MUTATING_POLICY)] if around.mutating else [])]
    return [
        (f"{objects.RBAC}/v1", "RoleBinding"),
        (f"{objects.RBAC}/v1", "ClusterRole"),
        ("v1", "ResourceQuota"),
        ("networking.k8s.io/v1", "NetworkPolicy"),
        ("scheduling.k8s.io/v1", "PriorityClass"),
        *((f"{ADMISSION}/{version}", kind + part) for version, kind in policies for part in ("Binding", "")),
    ]


def _key(obj: Object) -> tuple[str, str | None, str]:
    return obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]


def _has_spare_node(labeller: Labeller, layout: Layout) -> bool:
    """Whether a plain CPU pod could run outside the pools."""
    return any(
        all(one["effect"] == "PreferNoSchedule" or one["key"].startswith(PASSING_TAINTS) for one in taints)
        for name, taints in labeller.taints.items()
        if name not in layout.pool_of
    )


def _cluster_objects(
    layout: Layout, around: Surroundings, options: PoolOptions, spare_nodes: bool
) -> tuple[list[Object], str]:
    """The cluster-wide objects, with the revision of the policies."""
    table = {name: pool.for_policies(options.grace) for name, pool in sorted(layout.pools.items())}
    revision = probe.revision_of(table, options.tolerations, spare_nodes)
    return [
        *map(objects.priority_class, layout.pools.values()),
        *validation.team_policies(table, options.tolerations, bool(around.mutating), revision),
        *validation.outsider_policy(list(table), options.exempt),
        *(mutation.mutating_policy(around.mutating, table, spare_nodes, revision) if around.mutating else ()),
        objects.member_role(options.member_rules),
    ], revision


def _apply(cluster: Cluster, wanted: Sequence[Object], live: dict[Any, Object], outcome: PoolsOutcome) -> None:
    for obj in wanted:
        before = live.pop(_key(obj), None) or cluster.live(obj)
        if before and obj["kind"] == "PriorityClass" and before["value"] != obj["value"]:
            # The value cannot be changed. Running pods keep the priority that they were given.
            outcome.add(cluster.discard(obj))
            outcome.add(Change(None, obj) if cluster.check_mode else cluster.apply(obj, live=None))
        else:
            outcome.add(cluster.apply(obj, live=before))
    for obj in live.values():
        if obj["kind"] != "Namespace":
            outcome.add(cluster.discard(obj))


def _release(cluster: Cluster, namespace: Object) -> Change:
    annotations = dict.fromkeys((names.GRANTED, names.DEFAULT_POOL, names.PRIVILEGED, FINGERPRINT))
    patch = {"metadata": {"labels": {names.TEAM: None}, "annotations": annotations}}
    return Change(namespace, cluster.patch("v1", "Namespace", namespace["metadata"]["name"], patch))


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
