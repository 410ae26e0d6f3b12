"""One machine as a repair sees and changes it: over SSH, through its Node, or both."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.ownership import own_devices
from ...module_utils._health.findings import Finding, accept, worst_first
from ...module_utils._repair_files import HISTORY
from .._base.ledger import Ledger
from .._base.nested import dig
from .._base.task import Task, Unreachable
from .._config.acceptance import Acceptance
from .._config.health import Health
from .._config.policy import Policy
from .._config.repair import Repair
from .._diagnosis import remedies
from .._diagnosis.history import HANDED_OVER, History
from .._diagnosis.nodes import observe_all
from .._disruption.cordon import Cordon
from .._disruption.errors import Dispossessed, check_alive
from .._disruption.gate import Gate
from .._disruption.schedulers.base import Scheduler, Several, said
from .._disruption.schedulers.choice import cannot_resume, scheduler_of
from .._disruption.schedulers.kubernetes import Kubernetes
from .._disruption.schedulers.marked import WRITE, DrainMark
from .._disruption.schedulers.nobody import Nobody
from .._kube import quarantine
from .._kube.client import Cluster
from .._kube.devices import resource_slices
from .._kube.objects import Object
from .._kube.record import QUARANTINE, REPAIRS
from .._rollout.machine import Machine
from . import notices
from .decision import Situation


@dataclass
class Candidate:
    """A machine that may need a repair, as the ledger holds it."""

    # The inventory host whose tasks work on it: its own, or its cluster's where SSH does not reach it.
    owner: str
    name: str
    node: str | None = None
    cluster: str | None = None
    over_ssh: bool = True
    hardware: str = ""
    driver: str = ""
    # Why it may not be disturbed.
    blocker: str | None = None
    # What saved validations have found on it.
    tested: list[Finding] = field(default_factory=list)
    # For a host that a repair has left down, since when and in which step.
    down_since: int | None = None
    down_in: str = ""
    # Its names in Slurm, and a host that can speak for it there.
    in_slurm: list[str] = field(default_factory=list)
    peer: str | None = None
    # The size of its cluster, or of the fleet outside clusters, and the budget that follows from that.
    fleet: int = 1
    budget: int = 1
    # What is to be done, and its row in the table.
    act: str = ""
    resumes: bool = False
    faulty: bool = False
    waits: bool = False
    state: str = ""
    reason: str = ""

    @property
    def key(self) -> str:
        return self.name if self.over_ssh else f"{self.owner}/{self.name}"


def check_health(task: Task) -> dict[str, Any]:
    result = task.run_other("accel.fleet.accel_health", {"keep_counters": False}, task.check_mode)
    if result.get("unreachable"):
        raise Unreachable.because(result.get("msg"))
    if result.get("failed"):
        raise FleetError(f"The health check did not run: {result.get('msg')}")
    return result


class Server:
    """One machine under repair.

    `look` must come first. `confirm` raises unless the machine is still this run's to change.
    """

    def __init__(self, task: Task, candidate: Candidate) -> None:
        self.task, self.candidate, self.name = task, candidate, candidate.name
        self.policy, self.repair = Policy(task.variable), Repair(task.variable)
        self.machine = Machine(task)
        self.confirm: Callable[[], None] = check_alive
        # Empty without SSH, and while the host is down.
        self.health: dict[str, Any] = {}
        self.node: Object = {}
        self.seen: dict[str, Any] = {}
        self.history = History()
        # Why a faulty machine's history can't be read. It may be set aside, and no more.
        self.unreadable = ""
        self.scheduler = Scheduler()
        self.changed = False

    @cached_property
    def gate(self) -> Gate:
        return Gate(Cluster.named(self.task), self.policy, True, self.progress)

    @property
    def facts(self) -> Any:
        return dig(self.health, "ansible_facts", "accel", default={})

    @property
    def boot_id(self) -> str:
        return str(self.facts.get("boot_id") or self.seen.get("boot_id") or "")

    @property
    def serials(self) -> list[str]:
        known = [self.facts.get("serial"), *(each.get("serial") for each in self.health.get("identities", {}).values())]
        return [serial for serial in known if serial]

    @property
    def findings(self) -> list[Finding]:
        """The watch's label may be minutes old, and a check over SSH has just looked again."""
        of_node = [item for item in self.seen.get("findings", []) if item["check"] != "watch" or not self.health]
        return worst_first([*self.health.get("findings", []), *accept(of_node, Health(self.task.variable).ignore)])

    @property
    def faults(self) -> list[Finding]:
        """A saved test's finding holds until the machine has had a remedy, or a person's care."""
        case = self.history.current
        tested = [] if case and (case.steps or case.state == HANDED_OVER) else self.candidate.tested
        return remedies.faults_among([*self.findings, *tested])

    @property
    def means(self) -> list[str]:
        """The remedies that it can be given. NVIDIA's is the only reset that a source describes."""
        if not self.health:
            return []
        own = own_devices(self.facts)["accelerators"]
        resets = any(gpu["vendor"] == "nvidia" and not gpu.get("vgpu") for gpu in own)
        # The reset is one more call of the program that hangs.
        hangs = any(item["check"] == "query" and item["summary"].endswith("hangs") for item in self.findings)
        possible = {remedies.RESET: resets and not hangs, remedies.POWER_CYCLE: Acceptance(self.task.variable).bmc}
        return [remedy for remedy in remedies.LADDER[:-1] if possible.get(remedy, True)]

    @property
    def attempts_left(self) -> int:
        return self.repair.repair_attempts - self.history.attempts(time.time(), self.serials)

    def progress(self, message: str) -> None:
        self.task.progress(message if self.candidate.over_ssh else f"{self.name}: {message}")

    def look(self, down: bool = False) -> None:
        """Read its health, its history, and who schedules it. With `down`, the host is not asked."""
        self._read(down)
        try:
            self.history = self._parsed(self.seen["repairs"] if self.node else self.health.get("repairs"))
        except FleetError as error:
            if not self.faults or self.candidate.blocker:
                raise
            self.history, self.unreadable = History(), str(error)
        self.scheduler = self._scheduler()

    def check(self, down: bool = False) -> None:
        """Read its health again, and keep the history. Slurm and a hook can be asked only while the host is up."""
        was_up = bool(self.health)
        self._read(down)
        if was_up != bool(self.health):
            self.scheduler = self._scheduler()

    def situation(self) -> Situation:
        aside = self.scheduler.is_set_aside()
        testing = dig(self.facts, "stack", "testing") and not self.history.current
        return Situation(
            faults=self.faults,
            case=self.history.current,
            another=self.scheduler.taken_by_another() or ("a validation is testing it" if testing else ""),
            held=self.scheduler.is_in_repair() or aside,
            serials=self.serials,
            boot_id=self.boot_id,
            vouched=bool({self.name, self.candidate.node} & set(self.repair.repaired)),
            means=self.means,
            attempts_left=self.attempts_left,
        )

    def sight(self) -> dict[str, Any]:
        """What a scheduler asks of a host, in the form of a rollout's plan."""
        busy = self.remedy("users")["busy"] if self.health else []
        facts = self.facts or {"boot_id": self.boot_id}
        return {"ansible_facts": {"accel": facts}, "busy": busy, "owners": {}, "needs": "reboot"}

    def remedy(self, step: str, **options: Any) -> dict[str, Any]:
        return self.task.call_module("accel.fleet.accel_remedy", {"step": step, **options})

    def save(self) -> None:
        """Store the history. A host without a Node can't while it is down, and gets it once it is back."""
        if self.unreadable:
            raise FleetError(self.unreadable)
        self.confirm()
        self.history.run, self.changed = Ledger().run, True
        if self.node:
            # A reason that outlived its taint would make a person's later taint look like ours.
            stale = {QUARANTINE: None} if not self.history.current and quarantine.read(self.node) is None else {}
            patch = {"metadata": {"annotations": {REPAIRS: self.history.text(), **stale}}}
            self.gate.cluster.patch("v1", "Node", self.node["metadata"]["name"], patch)
        elif self.health and (outcome := self.machine.shell(WRITE, HISTORY, self.history.text()))["rc"]:
            raise FleetError(f"Could not write {HISTORY}, so no remedy could be counted: {said(outcome)}")

    def confirm_history(self) -> None:
        """Where there is no Lease, the host is that run's which has written its history last."""
        check_alive()
        if self.health:
            stored = self._parsed(self.machine.shell('cat "$1" 2>/dev/null', HISTORY)["stdout"].strip())
            if stored.run not in (self.history.run, Ledger().run):
                raise Dispossessed(f"The run {stored.run} has taken its repair over.")

    def tell(self, reason: str, message: str, warning: bool = False) -> None:
        self.task.remark(message if self.candidate.over_ssh else f"{self.name}: {message}")
        if self.node:
            notices.event(self.gate.cluster, self.node, reason, message, warning)

    def identity(self) -> Mapping[str, Any]:
        """What tells it from other machines, to its BMC and to Slurm."""
        slurm = self.health.get("slurm") or {}
        return {
            "system_uuid": self.facts.get("system_uuid") or self.seen.get("system_uuid"),
            "serial": self.facts.get("serial"),
            "slurm": [node["name"] for node in slurm.get("nodes", [])],
            "first": slurm.get("first"),
        }

    def _read(self, down: bool) -> None:
        self.health = check_health(self.task) if self.candidate.over_ssh and not down else {}
        if self.candidate.node:
            self.node = Cordon(self.gate.cluster, self.candidate.node).node()
            (self.seen,) = observe_all([self.node], resource_slices(self.gate.cluster, self.candidate.node))

    def _parsed(self, text: str | None) -> History:
        return History.parse(text, f"The Node's annotation {REPAIRS}" if self.node else HISTORY)

    def _scheduler(self) -> Scheduler:
        members: list[Scheduler] = []
        if self.health:
            mark = DrainMark.read(self.machine, self.health)
            kind = scheduler_of(self.facts, self.policy, mark, in_cluster=bool(self.node))
            if reason := cannot_resume(kind, mark, repairing=True):
                raise FleetError(reason)
            if kind:
                members.append(own := kind(self.machine, self.policy, self.progress, self.sight, self.facts, mark))
                own.budget = self.candidate.budget
        if self.node:
            members.append(Kubernetes(self.gate, self.node["metadata"]["name"], self.name))
        for member in members:
            member.for_repair = True
        return Several(members) if members else Nobody(self.policy)
