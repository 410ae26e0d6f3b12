"""Keep the policies, classes, namespaces, quotas and bindings that decide whose pod gets which GPUs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._base.waiting import wait_for
from .._disruption.gate import Gate
from .._kube import names
from .._kube.client import LIVE_PODS, Change
from .._kube.objects import FINGERPRINT, Object
from .._kube.surroundings import ADMISSION, MUTATING_POLICY, Surroundings
from .._pool_spec.spec import Sharing, Team
from . import mutation, objects, probe, validation
from .layout import Layout
from .queues.switch import Queues, QueueStage


@dataclass(frozen=True)
class PoolOptions:
    grace: int = 30
    tolerations: Sequence[str] = ()
    exempt: Sequence[str] | None = None  # None: every namespace outside the teams may use GPUs
    member_rules: Sequence[Mapping[str, Any]] = ()
    timeout: int = 600
    queues: bool | None = None  # None: as they are


@dataclass(frozen=True)
class Plan:
    stage: QueueStage
    objects: Sequence[Object]
    revision: str  # of the policies


class Admission:
    """Keeps the admission policies, and the objects that they work with.

    `spare_nodes` says that CPU pods have somewhere to go outside the pools.
    """

    def __init__(
        self,
        gate: Gate,
        sharing: Sharing,
        layout: Layout,
        around: Surroundings,
        options: PoolOptions,
        queues: Queues,
        spare_nodes: bool,
    ) -> None:
        self._cluster, self._progress = gate.cluster, gate.progress
        self._sharing, self._layout, self._around = sharing, layout, around
        self._options, self._queues, self._spare_nodes = options, queues, spare_nodes
        self._live = self._read()
        self._namespaces = {name: one for (kind, _unused, name), one in self._live.items() if kind == "Namespace"}
        self.exposed = [name for name, team in sharing.teams.items() if self._isolation_could_hurt(team)]
        # Each keeps its network policy as it is, and its work, but gets no more GPUs.
        self.retired = sorted(self._namespaces.keys() - sharing.teams.keys()) if sharing.pools else []

    def plan(self, stage: QueueStage) -> Plan:
        layout, options, mutating = self._layout, self._options, self._around.mutating
        table = {name: pool.for_policies(options.grace) for name, pool in sorted(layout.pools.items())}
        revision = probe.revision_of(table, options.tolerations, self._spare_nodes)
        if not self._sharing.pools:
            return Plan(stage, [], revision)
        queued = stage is not QueueStage.OFF
        wanted = [
            *map(objects.priority_class, layout.pools.values()),
            *validation.team_policies(table, options.tolerations, bool(mutating), revision),
            *validation.outsider_policy(list(table), options.exempt),
            *(mutation.mutating_policy(mutating, table, self._spare_nodes, revision, queued) if mutating else ()),
            *self._queues.policies(stage, table),
            objects.member_role(options.member_rules, queued, self._live.get(("ClusterRole", None, objects.ROLE))),
        ]
        for team in (*self._sharing.teams.values(), *(Team(name, {}) for name in self.retired)):
            own = objects.team_objects(team, layout, queued=stage is QueueStage.ON)
            isolated = team.name not in (*self.exposed, *self.retired)
            wanted += [one for one in own if isolated or one["kind"] != "NetworkPolicy"]
        return Plan(stage, [*wanted, *self._queues.local_queues()], revision)

    def apply(self, plan: Plan) -> list[Change]:
        """Bring the cluster to the plan, and wait until that is in force."""
        live, self._live = self._live or self._read(), {}
        changes = [change for change in self._write(plan.objects, live) if change]
        if not self._sharing.pools:
            changes += map(self._release, self._namespaces.values())
        if changes and self._sharing.teams and not self._cluster.check_mode and self._queues.teams_can_work:
            what = "the pools' policies and quotas to take effect"
            wait_for(what, lambda: self._blockers(plan), self._options.timeout, self._progress)
        return changes

    def _read(self) -> dict[tuple[str, str | None, str], Object]:
        found = [one for kind in _kinds(self._around) for one in self._cluster.each(*kind, labels=names.OURS)]
        return {_key(one): one for one in (*found, *self._cluster.each("v1", "Namespace", labels=names.TEAM))}

    def _blockers(self, plan: Plan) -> list[str]:
        teams, mutating = self._sharing.teams.values(), bool(self._around.mutating)
        found = probe.blockers(self._cluster, teams, self._layout, mutating, plan.revision)
        return found or self._queues.blockers(plan.stage)

    def _isolation_could_hurt(self, team: Team) -> bool:
        """Whether a first NetworkPolicy would meet running pods, and nobody has said who needs to reach them."""
        if team.open_to is not None or any(key[:2] == ("NetworkPolicy", team.name) for key in self._live):
            return False
        return any(self._cluster.each("v1", "Pod", team.name, fields=LIVE_PODS, metadata_only=True))

    def _write(self, wanted: Sequence[Object], live: dict[Any, Object]) -> Iterator[Change | None]:
        cluster = self._cluster
        for obj in wanted:
            before = live.pop(_key(obj), None) or cluster.live(obj)
            if before and obj["kind"] == "PriorityClass" and before["value"] != obj["value"]:
                # The value cannot be changed. Running pods keep the priority that they were given.
                yield cluster.discard(obj)
                yield Change(None, obj) if cluster.check_mode else cluster.apply(obj, live=None)
            else:
                yield cluster.apply(obj, live=before)
        for (kind, namespace, _name), obj in live.items():
            if kind != "Namespace" and not (kind == "NetworkPolicy" and namespace in self.retired):
                yield cluster.discard(obj)

    def _release(self, namespace: Object) -> Change:
        annotations = dict.fromkeys((names.GRANTED, names.DEFAULT_POOL, names.PRIVILEGED, FINGERPRINT))
        patch = {"metadata": {"labels": {names.TEAM: None}, "annotations": annotations}}
        return Change(namespace, self._cluster.patch("v1", "Namespace", namespace["metadata"]["name"], patch))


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
