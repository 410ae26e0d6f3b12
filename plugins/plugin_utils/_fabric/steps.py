"""The three steps of a composition run. The hosts do their part between them.

    prepare -> hosts release GPUs -> move -> hosts find GPUs -> finish

No plan is stored. A node carries a mark from `prepare` to `finish`, and the next run plans afresh from where the
fabric says that the GPUs are, and takes every marked node through the same steps.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._kube.client import Cluster, wait_for
from .._kube.objects import Object, dig
from .._pools.labelling import set_taint
from .._rollout.errors import check_alive
from .._rollout.leases import Leases
from .._rollout.policy import Policy
from . import composition, fencing
from .composition import Fabric
from .planner import Plan, plan
from .redfish import Refused, Service
from .settings import FabricSettings
from .survey import IDLE_SINCE, MOVING, Survey, annotation, gpus_in_use, survey

Results = Sequence[Mapping[str, Any]]  # of a looped host task


@dataclass
class Run:
    cluster: Cluster
    settings: FabricSettings
    policy: Policy
    progress: Callable[[str], None]

    def prepare(self) -> Object:
        """Plan. Outside check mode, also lease and mark the nodes, and fence those that give GPUs."""
        leases = self._leases(f"fabric-{uuid.uuid4().hex[:12]}")
        with Service(self.settings.access, self.settings.timeout) as service:
            fabric, seen, chosen, involved = self._plan_under_leases(service, leases)
        hindered = [f"{block.name} is not moved: {block.hindrance}" for block in fabric.blocks if block.hindrance]
        result: Object = {
            "changed": bool(involved),
            "moves": [str(move) for move in chosen.moves],
            "pending": [*seen.held_back, *chosen.unmet],
            "notes": [*hindered, *chosen.unserved],
        }
        if self.cluster.check_mode:
            return {**result, "hosts": []}

        self._time_idleness(seen, fabric, involved)
        check_alive()
        for name in involved:
            fencing.annotate(self.cluster, name, MOVING, seen.machines[name].built_in)
        donors = self._fence(sorted({move.source for move in chosen.moves if move.source}))
        moves = [move for move in chosen.moves if move.source in (None, *donors)]
        result["pending"] += sorted({_landed(move.source) for move in chosen.moves if move not in moves})
        return {
            **result,
            "holder": leases.holder,
            "requests": [{"block": move.block.uri, "source": move.source, "target": move.target} for move in moves],
            "hosts": [
                {
                    "node": name,
                    "host": self.settings.nodes[name].host,
                    "system": seen.machines[name].system,
                    "boot_id": dig(seen.nodes[name], "status", "nodeInfo", "bootID"),
                    "release": [gpu for move in moves if move.source == name for gpu in move.block.uuids],
                }
                for name in involved
            ],
        }

    def move(self, prepared: Mapping[str, Any], released: Results) -> Object:
        """Make the requests, up to the first error. Returns the GPUs that each host must then have."""
        leases, hosts = self._leases(prepared["holder"]), {host["node"]: host for host in prepared["hosts"]}
        errors, busy = _failures(released), {one["item"]["node"]: one["busy"] for one in released if one.get("busy")}
        pending = [f"{name} keeps its GPUs, which are in use by {users}" for name, users in busy.items()]
        willing = {one["item"]["node"] for one in released if "gpus" in one} - busy.keys()
        done = []
        with Service(self.settings.access, self.settings.timeout) as service:
            for request in prepared["requests"]:
                block, source, target = request["block"], request["source"], request["target"]
                ends = [name for name in (source, target) if name]
                if not willing.issuperset(ends):
                    continue
                check_alive()
                for name in ends:
                    leases.renew(name)
                if source and gpus_in_use(self.cluster, source):
                    pending.append(_landed(source))
                    willing.remove(source)
                    continue
                # Any error but a refusal leaves it open whether the GPU will move, so the nodes stay fenced.
                try:
                    if source:
                        composition.detach(service, block, hosts[source]["system"])
                    if target:
                        composition.attach(service, block, hosts[target]["system"])
                    done.append(request)
                except Refused as refusal:
                    errors.append(str(refusal))
                    break
            fabric = self._settled(service)
        check_alive()
        for name in hosts:
            leases.renew(name)
        return {
            "changed": bool(done),
            "errors": errors,
            "pending": pending,
            "hosts": [
                {
                    **host,
                    "expect": [
                        gpu for one in fabric.blocks if one.system == host["system"] for gpu in one.uuids if gpu
                    ],
                }
                for host in hosts.values()
            ],
        }

    def finish(self, prepared: Mapping[str, Any], moved: Mapping[str, Any], found: Results) -> Object:
        """Return each node that sees its GPUs to service. One that does not stays marked, for the next run."""
        leases = self._leases(prepared["holder"])
        counts = {one["item"]["node"]: len(one["gpus"]) for one in found if "gpus" in one}
        try:
            for name in counts:
                leases.renew(name)
                fencing.restart_operands(self.cluster, name)
            self._wait(
                "the nodes to offer their GPUs",
                lambda: [
                    line for name, gpus in counts.items() for line in fencing.not_offered(self.cluster, name, gpus)
                ],
            )
            for name, gpus in counts.items():
                fencing.lift(self.cluster, name, gpus)
        finally:
            for host in prepared["hosts"]:
                leases.drop(host["node"])
        if errors := list(dict.fromkeys([*moved.get("errors", []), *_failures(found)])):
            raise FleetError(f"{' '.join(errors)} No GPU is lost: the next run goes on from here.")
        return {"changed": bool(counts)}

    def _leases(self, holder: str) -> Leases:
        return Leases(self.cluster, self.policy.lease_namespace, holder, self.policy.lease_seconds)

    def _wait(self, what: str, obstacles: Callable[[], Sequence[str]]) -> None:
        wait_for(what, obstacles, self.settings.timeout, self.progress)

    def _settled(self, service: Service) -> Fabric:
        """A task that a killed run began may still be under way."""
        seen: list[Fabric] = []

        def composing() -> list[str]:
            seen[:] = [composition.discover(service)]
            return [f"{block.name} is Composing" for block in seen[0].blocks if block.state == "Composing"]

        self._wait("the fabric to settle", composing)
        return seen[0]

    def _plan_under_leases(self, service: Service, leases: Leases) -> tuple[Fabric, Survey, Plan, list[str]]:
        """A plan holds only if it was made while its nodes were ours, so plan, take them, and plan again."""
        held: set[str] = set()
        while True:
            fabric = self._settled(service)
            seen = survey(self.cluster, fabric, self.settings)
            chosen = plan(list(seen.machines.values()), fabric.blocks, seen.demands)
            ends = {name for move in chosen.moves for name in (move.source, move.target) if name}
            involved = ends.union(seen.unfinished)
            if self.cluster.check_mode or involved <= held:
                for name in held - involved:
                    leases.drop(name)
                return fabric, seen, chosen, sorted(involved)
            held |= involved
            self._wait("other runs to leave the nodes", lambda: _take_all(leases, held))  # noqa: B023

    def _fence(self, donors: Sequence[str]) -> list[str]:
        """Those that are still idle once no more pods can be scheduled to them."""
        for name in donors:
            set_taint(self.cluster, name, fencing.TAINT, True)
        idle = [name for name in donors if not gpus_in_use(self.cluster, name)]
        for name in idle:
            fencing.pause_operands(self.cluster, name)
        self._wait(
            "the GPU Operator to let go",
            lambda: [line for name in idle for line in fencing.still_running(self.cluster, name)],
        )
        return idle

    def _time_idleness(self, seen: Survey, fabric: Fabric, involved: Collection[str]) -> None:
        for name, machine in seen.machines.items():
            attached = sum(block.gpus for block in fabric.blocks if block.system == machine.system)
            timed = not machine.used and attached > machine.least and name not in involved
            if timed != (annotation(seen.nodes[name], IDLE_SINCE) is not None):
                fencing.annotate(self.cluster, name, IDLE_SINCE, int(time.time()) if timed else None)


def _take_all(leases: Leases, nodes: Collection[str]) -> list[str]:
    """All or none, so that two runs never wait for each other."""
    taken = [f"{name} is held by {holder}" for name in sorted(nodes) if (holder := leases.take(name, "stage"))]
    for name in nodes if taken else ():
        leases.drop(name)
    return taken


def _landed(node: str | None) -> str:
    return f"A pod landed on {node} during the move, so it keeps its GPUs"


def _failures(results: Results) -> list[str]:
    return [f"On {one['item']['host']}: {one.get('msg')}" for one in results if "gpus" not in one]
