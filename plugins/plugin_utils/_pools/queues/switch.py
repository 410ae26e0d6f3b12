"""Turn the pools' queues on, keep them, and turn them off."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cached_property
from typing import Any

from ....module_utils._errors import FleetError
from ..._base.nested import dig
from ..._base.phrases import abridged
from ..._base.waiting import wait_for
from ..._disruption.gate import Gate
from ..._kube import names, queueing
from ..._kube.client import LIVE_PODS, Change, Cluster
from ..._kube.devices import asked
from ..._kube.objects import Object, condition, describe
from ..._kube.surroundings import ADMISSION, Surroundings
from ..._pool_spec.spec import Sharing
from ..layout import Layout
from ..validation import KIND
from . import leftovers, mutation, probe, release, validation
from .objects import PoolTopology, queue_objects
from .usage import waiting_work

# The record of the release that the role kueue has installed.
OUR_KUEUE = "accel.fleet/release-of=kueue"


class QueueStage(Enum):
    """Who holds the teams to their grants. Passing through BETWEEN, no pod is refused and none goes uncounted."""

    OFF = "the ResourceQuotas"
    BETWEEN = "the ResourceQuotas, while new work is queued"
    ON = "Kueue, and the rules that keep work from evading it"


def wanted_state(cluster: Cluster, sharing: Sharing, asked_for: bool | None, around: Surroundings) -> tuple[bool, bool]:
    """Whether the queues are on, and whether they are to be. It makes the refusals that need no Kueue."""
    are_on = queueing.queues_exist(cluster)
    to_be_on = are_on if asked_for is None else asked_for
    if to_be_on and not sharing.pools:
        raise FleetError("Queues need pools. To remove the pools and their queues, also set accel_queues: false.")
    if to_be_on and not around.mutating:
        raise FleetError(
            f"Queues need MutatingAdmissionPolicy, which this cluster ({cluster.version()}) does not serve. Enable "
            "that feature gate and its API version on the API server, or unset accel_queues."
        )
    if are_on and not to_be_on and (theirs := next(queueing.others_queues(cluster), None)):
        raise FleetError(f"Turning the queues off stops Kueue, which {describe(theirs)} needs. Remove that first.")
    return are_on, to_be_on


class Queues:
    def __init__(
        self, gate: Gate, sharing: Sharing, layout: Layout, around: Surroundings, asked_for: bool | None, timeout: int
    ) -> None:
        self._gate, self._cluster, self._timeout = gate, gate.cluster, timeout
        self._teams, self._layout, self._version = list(sharing.teams.values()), layout, around.mutating or ""
        self._were_on, self._on = wanted_state(gate.cluster, sharing, asked_for, around)
        self._topologies = {name: PoolTopology.of(pool) for name, pool in layout.pools.items()} if self._on else {}
        self._objects = queue_objects(layout, self._teams, self._topologies) if self._on else []
        self.notes = list(dict.fromkeys(one.note for one in self._topologies.values() if one.note))
        self.pending: list[str] = []
        self._was_enforced = bool(
            (self._on or self._were_on)
            and self._cluster.get(f"{ADMISSION}/v1", f"{KIND}Binding", f"{mutation.NAME}-pods")
        )
        if self._on and not self._cluster.check_mode:
            self._require_kueue()

    @property
    def involved(self) -> bool:
        return self._on or self._were_on

    def stages(self) -> list[QueueStage]:
        last = QueueStage.ON if self._on else QueueStage.OFF
        turning = self._on != self._was_enforced and bool(self._layout.pools) and not self._cluster.check_mode
        return [QueueStage.BETWEEN, last] if turning and self.teams_can_work else [last]

    def policies(self, stage: QueueStage, pools: Mapping[str, Mapping[str, Any]]) -> list[Object]:
        if stage is QueueStage.OFF:
            return []
        table = {
            name: {**pool, **self._topologies.get(name, PoolTopology(())).for_policies()}
            for name, pool in pools.items()
        }
        rules = validation.validating_policies(table) if stage is QueueStage.ON else []
        return [*mutation.mutating_policies(self._version, table), *rules]

    def local_queues(self) -> list[Object]:
        """These come with the teams' objects, since a namespace may be new."""
        return [obj for obj in self._objects if obj["kind"] == "LocalQueue"]

    def prepare(self) -> Iterator[Change | str | None]:
        """Make the queues, before any work is sent to them."""
        if not self._on:
            return
        if not self._was_enforced:
            yield from self._note_older_pods()
        live = {describe(obj): obj for kind in queueing.KINDS[:-1] for obj in self._ours(kind)}
        wanted = (obj for obj in self._objects if obj["kind"] != "LocalQueue")
        changes = [self._cluster.apply(obj, live=live.get(describe(obj))) for obj in wanted]
        yield from changes
        if any(changes) and not self._cluster.check_mode:
            what, progress = "the queues", self._gate.progress
            wait_for(what, lambda: probe.inactive(self._cluster, self._objects), self._timeout, progress)

    def blockers(self, stage: QueueStage) -> list[str]:
        if not self.involved:
            return []
        return probe.blockers(
            self._cluster, self._teams, self._layout, stage is not QueueStage.OFF, stage is QueueStage.ON
        )

    @cached_property
    def teams_can_work(self) -> bool:
        """While Kueue is down, a team can make no pod at all, and so no probe."""
        return self._on or not self._were_on or not queueing.webhook_trouble(self._cluster)

    def finish(self) -> Iterator[Change | str | None]:
        """Remove what no work is sent to any more."""
        if self._were_on and not self._on:
            yield from release.release(self._gate, self._version, self._timeout)
        elif self._version:
            yield from leftovers.keep(self._cluster, self._version)
        if self._on:
            yield from map(self._cluster.discard, self._unused())
            self._note_stranded_work()

    def _ours(self, kind: str) -> Iterator[Object]:
        return self._cluster.each(queueing.API, kind, labels=names.OURS)

    def _require_kueue(self) -> None:
        if not any(self._cluster.each("v1", "ConfigMap", labels=OUR_KUEUE, metadata_only=True)):
            raise FleetError(
                "Queues need the Kueue that the role kueue installs. Run the playbook pools with accel_queues: true, "
                "and leave kueue_state unset."
            )
        if trouble := queueing.webhook_trouble(self._cluster):
            raise FleetError(
                f"Kueue is down, so the teams can start no pod: {trouble[0]}. The playbook pools restores its "
                "release with accel_queues: true, unless it says above that it withholds that. `false` frees the teams."
            )

    def _unused(self) -> list[Object]:
        """Objects that are no longer wanted. One that admitted work still uses waits for a later run."""
        wanted = set(map(describe, self._objects))
        found = [obj for kind in reversed(queueing.KINDS) for obj in self._ours(kind) if describe(obj) not in wanted]
        used = set()
        for workload in self._cluster.each(queueing.API, "Workload") if found else ():
            if (admission := dig(workload, "status", "admission")) and not condition(workload, "Finished"):
                used.add(admission["clusterQueue"])
                used.update(name for one in admission["podSetAssignments"] for name in one.get("flavors", {}).values())
        return [
            obj for obj in found if obj["metadata"]["name"] not in used and "deletionTimestamp" not in obj["metadata"]
        ]

    def _note_stranded_work(self) -> None:
        granted = {(team.name, pool) for team in self._teams for pool in team.quotas}
        lost = [one for one in waiting_work(self._cluster) if (one["team"], one["pool"]) not in granted]
        if named := abridged([f"{one['kind']} {one['team']}/{one['name']}" for one in lost], 5, ", "):
            self.pending.append(f"work waits in a pool that its team no longer has, so delete it: {named}")

    def _note_older_pods(self) -> Iterator[str]:
        """Kueue sees their nodes as taken only if they ask for no topology, as those of earlier queues may."""
        older = [
            pod
            for team in self._teams
            for pod in self._cluster.each("v1", "Pod", team.name, fields=LIVE_PODS)
            if asked(pod) and not dig(pod, "metadata", "labels", queueing.QUEUE)
        ]
        if older:
            self.notes.append(
                "These GPU pods are older than the queues. They run on, but count against no grant and make way for no "
                f"production job: {abridged([describe(pod).removeprefix('Pod ') for pod in older], 5, ', ')}."
            )
        for pod in older:
            if set(queueing.TOPOLOGIES) & set(dig(pod, "metadata", "annotations", default={})):
                with self._gate.permit([]):
                    patch = {"annotations": dict.fromkeys(queueing.TOPOLOGIES)}
                    release.edit(self._cluster, pod, lambda _unused: {"metadata": dict(patch)})  # noqa: B023
                yield f"update {describe(pod)}"
