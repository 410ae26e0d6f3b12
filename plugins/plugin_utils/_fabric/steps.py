"""The controller's steps of a run that moves GPUs. Tasks on the hosts run between them.

    plan -> hosts list their GPUs -> fence -> hosts release GPUs -> move -> hosts find GPUs -> finish

Each step takes the result of the one before, and no plan is stored. A node carries a mark from `fence` to `finish`.
The next run plans afresh from where the fabric says that the GPUs are, and takes every marked node through the steps.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.redfish import RedfishService, Refused
from .._base.waiting import WaitTimeout, wait_for
from .._config.policy import Policy
from .._disruption.gate import Gate
from .._kube.client import Cluster
from .._kube.names import MOVING
from .._kube.objects import Object
from .._kube.taints import set_taint
from . import composition, fencing
from .composition import Fabric
from .planner import MovePlan, plan
from .settings import FabricSettings
from .survey import IDLE_SINCE, FabricSurvey, annotation, gpus_in_use, survey

Results = Sequence[Mapping[str, Any]]  # of a looped host task


@dataclass
class FabricRun:
    cluster: Cluster
    settings: FabricSettings
    policy: Policy
    progress: Callable[[str], None]
    before: Mapping[str, Any] = field(default_factory=dict)  # what the step before returned
    remark: Callable[[str], None] = lambda line: None

    def __post_init__(self) -> None:
        holder = self.before.get("holder") or f"fabric-{uuid.uuid4().hex[:12]}"
        self.gate = Gate(self.cluster, self.policy, progress=self.progress, holder=holder)
        self.leases = self.gate.leases
        self.hosts = {host["node"]: host for host in self.before.get("hosts", ())}
        self.held = set(self.hosts)
        self.pending, self.errors = (list(self.before.get(key, ())) for key in ("pending", "errors"))

    def plan(self) -> Object:
        """Choose the moves. Outside check mode, also lease their nodes."""
        with self._service() as service:
            fabric, seen, chosen = self._plan_under_leases(service)
        moves = [str(move) for move in chosen.moves]
        blocked = [f"{block.name} is not moved: {block.blocker}" for block in fabric.blocks if block.blocker]
        resumed = [f"finish the move that an earlier run began on {name}" for name in seen.unfinished]
        for line in (*(f"move {move}" for move in moves), *resumed, *blocked, *chosen.unserved):
            self.remark(line)
        self.pending += [*seen.held_back, *chosen.unmet]
        if self.cluster.check_mode:
            return self._result(bool(moves or resumed), moves=moves, hosts=[])

        self._record_idle_since(seen, fabric)
        hosts = [
            {
                "node": name,
                "host": self.settings.nodes[name].host,
                "system": seen.machines[name].system,
                "boot_id": dig(seen.nodes[name], "status", "nodeInfo", "bootID"),
                "built_in": seen.machines[name].built_in,
                "marked": name in seen.unfinished,
                "expect": fabric.gpus_of(seen.machines[name].system),
            }
            for name in sorted(self.held)
        ]
        requests = [
            {"block": move.block.uri, "gpus": list(move.block.uuids), "source": move.source, "target": move.target}
            for move in chosen.moves
        ]
        return self._result(False, moves=moves, hosts=hosts, requests=requests)

    def fence(self, listed: Results) -> Object:
        """Mark the nodes, and take those that give GPUs out of service. A host that did not answer is left as it is."""
        consistent = set()
        for name, gpus in self._answers(listed).items():
            if (absent := sorted(set(self.hosts[name]["expect"]) - set(gpus))) and not self.hosts[name]["marked"]:
                self.errors.append(
                    f"The fabric says that {name} has {absent[0]}, but its driver does not. "
                    f"Check gpu_fabric_nodes.{name}.system."
                )
            else:
                consistent.add(name)
        requests = [request for request in self.before["requests"] if consistent.issuperset(_ends(request))]
        self._drop_leases(keep={name for name in consistent if self.hosts[name]["marked"]}.union(*map(_ends, requests)))
        self._keep_leases()
        for name in self.held:
            fencing.annotate(self.cluster, name, MOVING, self.hosts[name]["built_in"])

        donors = sorted({request["source"] for request in requests if request["source"]})
        for name in donors:
            set_taint(self.cluster, name, fencing.TAINT, True)
        # Check that they are idle only after the taint, when no more pods can be scheduled to them.
        idle = [name for name in donors if not self._became_busy(name)]
        with self.gate.under_leases(self.held):
            for name in idle:
                fencing.pause_operands(self.cluster, name)
        self._wait(
            "the GPU Operator to let go",
            lambda: [line for name in idle for line in fencing.still_running(self.cluster, name)],
        )
        requests = [request for request in requests if request["source"] in (None, *idle)]
        hosts = [
            {**self.hosts[name], "release": [gpu for one in requests if one["source"] == name for gpu in one["gpus"]]}
            for name in sorted(self.held)
        ]
        return self._result(bool(hosts), hosts=hosts, requests=requests)

    def move(self, released: Results) -> Object:
        """Detach and attach the planned GPUs, up to the first error. Returns the GPUs that each host must then have."""
        busy = {one["item"]["node"]: one["busy"] for one in released if one.get("busy")}
        self.pending += [f"{name} keeps its GPUs, which are in use by {users}" for name, users in busy.items()]
        ready_to_give = self._answers(released).keys() - busy.keys()
        changed = False
        with self._service() as service:
            for request in self.before["requests"]:
                block, source, target = request["block"], request["source"], request["target"]
                self._keep_leases()
                if source and (source not in ready_to_give or self._became_busy(source)):
                    ready_to_give.discard(source)
                    continue
                # Any error but a refusal leaves it open whether the GPU will move, so the nodes stay fenced.
                try:
                    if source:
                        composition.detach(service, block, self.hosts[source]["system"])
                    if target:
                        composition.attach(service, block, self.hosts[target]["system"])
                    changed = True
                except Refused as refusal:
                    self.errors.append(str(refusal))
                    break
            fabric = self._settled(service)
        hosts = [{**host, "expect": fabric.gpus_of(host["system"])} for host in self.hosts.values()]
        return self._result(changed, hosts=hosts)

    def finish(self, found: Results) -> Object:
        """Return each node to service as soon as it offers its GPUs. One that does not stays marked."""
        counts = {name: len(gpus) for name, gpus in self._answers(found).items()}
        changed = bool(counts)

        def blockers() -> list[str]:
            lacking = {name: fencing.not_offered(self.cluster, name, gpus) for name, gpus in counts.items()}
            for name in [name for name, lack in lacking.items() if not lack]:
                fencing.lift(self.cluster, name, counts.pop(name))
            return [lack for lack in lacking.values() if lack]

        with ExitStack() as stack:
            for confirm in [stack.enter_context(self.leases.holding(name)) for name in self.held]:
                confirm()
            stack.enter_context(self.gate.under_leases(self.held))
            for name in counts:
                fencing.restart_operands(self.cluster, name)
            try:
                wait_for("the nodes to offer their GPUs", blockers, self.settings.timeout, self.progress)
            except WaitTimeout as error:
                self.errors.append(str(error))
        if self.errors:
            raise FleetError(f"{' '.join(dict.fromkeys(self.errors))} No GPU is lost: the next run goes on from here.")
        return self._result(changed, hosts=[])

    def _result(self, changed: bool, **updates: Any) -> Object:
        for line in self.pending[len(self.before.get("pending", ())) :]:
            self.remark(line)
        carried = {key: self.before[key] for key in ("moves", "requests") if key in self.before}
        known: Object = {"holder": self.leases.holder, "pending": self.pending, "errors": self.errors}
        known["timeout"] = self.settings.timeout
        return {**carried, **known, **updates, "changed": changed}

    def _answers(self, results: Results) -> dict[str, list[str]]:
        """The GPUs of each host that answered. The others become errors."""
        self.errors += [f"On {one['item']['host']}: {one.get('msg')}" for one in results if "gpus" not in one]
        return {one["item"]["node"]: one["gpus"] for one in results if "gpus" in one}

    def _became_busy(self, name: str) -> bool:
        """Whether a pod now uses GPUs on this node. If so, that is recorded as pending."""
        if used := gpus_in_use(self.cluster, name):
            self.pending.append(f"A pod landed on {name} during the move, so it keeps its GPUs")
        return bool(used)

    def _service(self) -> RedfishService:
        return RedfishService(self.settings.access, self.settings.timeout, self._keep_leases)

    def _keep_leases(self) -> None:
        """Renew our Leases, since a fabric's task may take longer than a Lease lasts."""
        self.gate.confirm(self.held)

    def _drop_leases(self, keep: Collection[str]) -> None:
        for name in self.held.difference(keep):
            self.leases.drop(name)
        self.held.intersection_update(keep)

    def _wait(self, what: str, blockers: Callable[[], Sequence[str]]) -> None:
        def renew_and_check() -> Sequence[str]:
            self._keep_leases()
            return blockers()

        wait_for(what, renew_and_check, self.settings.timeout, self.progress)

    def _settled(self, service: RedfishService) -> Fabric:
        """Read the fabric once no block is Composing. A task that a killed run began may still be under way."""
        seen: list[Fabric] = []

        def composing() -> list[str]:
            seen[:] = [composition.discover(service)]
            return [f"{block.name} is Composing" for block in seen[0].blocks if block.state == "Composing"]

        self._wait("the fabric to settle", composing)
        return seen[0]

    def _plan_under_leases(self, service: RedfishService) -> tuple[Fabric, FabricSurvey, MovePlan]:
        """Plan the moves, and hold the Lease of every node involved.

        A plan is valid only if it was made while its nodes were ours, so this plans, takes the Leases, and plans again.
        """
        purposes: dict[str, str] = {}
        while True:
            fabric = self._settled(service)
            seen = survey(self.cluster, fabric, self.settings)
            chosen = self._within_budget(plan(list(seen.machines.values()), fabric.blocks, seen.demands), seen)
            # A node that gives a GPU goes out of service for it. One that gets a GPU keeps those that it has.
            wanted = dict.fromkeys([*seen.unfinished, *(move.target for move in chosen.moves if move.target)], "stage")
            wanted |= {move.source: "disrupt" for move in chosen.moves if move.source}
            if self.cluster.check_mode or all(purposes.get(name) in (why, "disrupt") for name, why in wanted.items()):
                self._drop_leases(keep=wanted)
                return fabric, seen, chosen
            purposes = wanted | {name: why for name, why in purposes.items() if wanted.get(name) != "disrupt"}
            self._take_leases(purposes)

    def _within_budget(self, chosen: MovePlan, seen: FabricSurvey) -> MovePlan:
        """The plan without the moves from nodes for which the disruption budget has no room."""
        sources = dict.fromkeys(move.source for move in chosen.moves if move.source)
        donors = sorted(sources, key=lambda name: name not in seen.unfinished)
        if not donors:
            return chosen
        self.gate.look_again()
        room, cause = self.gate.room(donors)
        later = donors[room:]
        moves = [move for move in chosen.moves if move.source not in later]
        withheld = [f"{name} gives its GPUs in a later run, since {cause}" for name in later]
        return replace(chosen, moves=moves, unmet=[*chosen.unmet, *withheld])

    def _take_leases(self, purposes: Mapping[str, str]) -> None:
        """Take the Leases of all these nodes or of none, so that two runs never wait for each other."""

        def attempt() -> list[str]:
            others = {name: self.leases.take(name, purposes[name]) for name in sorted(purposes)}
            self.held = {name for name, holder in others.items() if not holder}
            if self.held != purposes.keys():
                self._drop_leases(keep=())
            return [f"{name} is held by {holder}" for name, holder in others.items() if holder]

        self._wait("other runs to leave the nodes", attempt)

    def _record_idle_since(self, seen: FabricSurvey, fabric: Fabric) -> None:
        for name, machine in seen.machines.items():
            timed = not machine.used and fabric.count_of(machine.system) > machine.least
            if timed != (annotation(seen.nodes[name], IDLE_SINCE) is not None):
                fencing.annotate(self.cluster, name, IDLE_SINCE, int(time.time()) if timed else None)


def _ends(request: Mapping[str, Any]) -> set[str]:
    return {name for name in (request["source"], request["target"]) if name}
