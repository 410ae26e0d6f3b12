"""Find the machines that may need a repair, from one look at every host and cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._health.findings import FAILED, UNKNOWN
from ...module_utils._slurm.client import IN_REPAIR
from .._base.hostnames import short_name
from .._base.ledger import Ledger
from .._base.nested import dig
from .._base.task import Task, Unreachable
from .._config.health import Reporting
from .._config.policy import Policy
from .._config.settings import Settings
from .._diagnosis import remedies
from .._diagnosis.fleet import MachineHealth, machines
from .._diagnosis.history import History
from .._disruption.cordon import read_mark
from .._disruption.outages import has_accelerators
from .._kube.client import Cluster
from .._kube.record import QUARANTINE, REPAIRS
from .._report import snapshot
from .._rollout.cluster_rows import read_row
from .._rollout.machine import Machine
from .._rollout.matching import match
from .._rollout.prepare import CONTROL_MACHINE, NO_CLUSTER, NOT_ALLOWED, SLICED
from .._rollout.survey import survey
from . import evidence
from .decision import Act
from .server import Candidate, check_health


def look(task: Task) -> dict[str, Any]:
    """Check one host. Returns its Node as surveyed, the size of that cluster, and why it may not be disturbed."""
    policy, target = Policy(task.variable), Cluster.target_of(task)
    seen: dict[str, Any] = {"blocker": None if Settings(task.variable).reboot == "auto" else NOT_ALLOWED}
    try:
        facts = check_health(task)["ansible_facts"]["accel"]
    except Unreachable:
        facts = None
    if facts and not facts["kubelet"]["present"] and not policy.node_name:
        seen["blocker"] = seen["blocker"] or (SLICED if policy.sliced else None)
    elif facts and target is None:
        seen["blocker"] = NO_CLUSTER
    elif target:
        nodes = survey(task, target)
        seen["fleet"] = sum(map(has_accelerators, nodes))
        seen["node"] = next((node for node in nodes if read_mark(node).get("host") == task.host), None)
        try:
            seen["node"] = match(nodes, facts, task.host, policy.node_name) if facts else seen["node"]
        except FleetError as error:
            seen["blocker"] = f"it cannot be drained. {error}"
    if facts and Machine(task).is_control_machine(facts["boot_id"]):
        seen["blocker"] = CONTROL_MACHINE
    return seen


class Triage:
    """Sorts all machines of the run. One that is only worth a row comes with its `state`."""

    def __init__(self, task: Task) -> None:
        self.task, self.ledger = task, Ledger()
        self.snapshot = snapshot.take(task, Reporting(task.variable).report_dir)
        self.surveyed = machines(self.snapshot)
        self.machines = [each for each in self.surveyed if each.node or not each.checked_over_ssh or _has_cards(each)]
        self.unasked = {short_name(name) for name in task.group("accel_nodes") if name not in self.snapshot["hosts"]}
        self.sizes = Counter(each.cluster for each in self.machines)

    @property
    def fleet(self) -> int:
        """Hosts outside --limit count too, once."""
        return len(self.machines) + len(self.unasked - {short_name(each.name) for each in self.machines})

    def candidates(self) -> Iterator[Candidate]:
        for name, cluster in self.snapshot["clusters"].items():
            if error := read_row(self.ledger, name).get("reason") or cluster.get("error"):
                yield Candidate(name, name, state="failed", reason=error)
        for machine in self.machines:
            candidate = self._of_host(machine) if machine.host else self._of_node(machine)
            if candidate:
                candidate.cluster = machine.cluster if candidate.node else None
                candidate.tested = [
                    item for item in machine.validation.get("findings", []) if item["severity"] == FAILED
                ]
                candidate.driver = dig(machine.host, "health", "driver") or machine.node.get("driver") or ""
                model = next((gpu["model"] for gpu in dig(machine.host, "facts", "accelerators", default=[])), None)
                candidate.hardware = model or machine.node.get("model") or ""
                yield candidate

    def _of_node(self, machine: MachineHealth) -> Candidate | None:
        """A Node that is no host's of this run. With hosts outside --limit, one that SSH has reached may be theirs."""
        node, cluster = machine.node, str(machine.cluster)
        theirs = short_name(machine.name) in self.unasked or (self.unasked and node["recorded"])
        marked = _is_open(node["repairs"]) or (node["quarantine"] or {}).get("repair")
        if theirs or read_row(self.ledger, cluster) or not (marked or remedies.faults_among(machine.findings)):
            return None
        consent = Settings(self.task.variables_of(cluster).get).reboot == "auto"
        blocker = None if consent else NOT_ALLOWED
        return Candidate(
            cluster, machine.name, machine.name, over_ssh=False, blocker=blocker, fleet=self.sizes[cluster]
        )

    def _of_host(self, machine: MachineHealth) -> Candidate | None:
        name, seen = machine.name, self.ledger.read("repair_looks", machine.name)
        if seen is None or "error" in seen:
            return Candidate(
                name, name, state="failed", reason=seen["error"] if seen else self.ledger.why_unasked(name)
            )
        node, annotations = seen.get("node"), dig(seen, "node", "metadata", "annotations", default={})
        candidate = Candidate(name, name, dig(node, "metadata", "name"), blocker=seen["blocker"])
        candidate.fleet = seen["fleet"] if node else self.sizes[None] + len(self.unasked)
        if not machine.checked_over_ssh:
            return self._down(candidate, node)
        candidate.in_slurm = [each["name"] for each in machine.slurm.get("nodes", [])]
        candidate.peer = self._peer(name, machine.slurm.get("first"))[0]
        marked = (
            machine.host["facts"]["stack"]["drained"] or annotations.keys() & {QUARANTINE} or (node and read_mark(node))
        )
        history = annotations.get(REPAIRS) if node else machine.host["health"]["repairs"]
        if marked or machine.held_in_slurm or _is_open(history) or remedies.faults_among(machine.findings):
            return candidate
        if machine.state == UNKNOWN:
            candidate.state, candidate.reason = UNKNOWN, f"{machine.findings[0]['summary']}, which proves no fault"
            return candidate
        return None

    def _down(self, candidate: Candidate, node: dict[str, Any] | None) -> Candidate:
        """A host that does not answer gets a turn only where its scheduler shows that a repair has emptied it."""
        candidate.state, candidate.reason = "unreachable", self.snapshot["hosts"][candidate.name]["error"]
        known = evidence.Folder(self.task, candidate.name).machine()
        candidate.in_slurm = known.get("slurm") or []
        candidate.peer, repairs = self._peer(candidate.name, known.get("first"))
        if node:
            mark = read_mark(node)
            case = History.parse(dig(node, "metadata", "annotations", REPAIRS), REPAIRS).current
            if case and case.steps and mark.get("for_repair") and mark["touched"] and node["spec"]["unschedulable"]:
                candidate.down_since, candidate.down_in = case.steps[-1].time, case.steps[-1].remedy
        elif out := next((repairs[name] for name in candidate.in_slurm if name in repairs), None):
            candidate.reason, step = out["reason"], out["reason"].removeprefix(f"{IN_REPAIR}: ")
            if step in (*remedies.LADDER, "retest"):
                candidate.down_since, candidate.down_in = out["since"], step
        if candidate.down_since is not None:
            candidate.act, candidate.resumes, candidate.state = Act.MEND, True, ""
        return candidate

    def _peer(self, name: str, first: str | None) -> tuple[str | None, Mapping[str, Any]]:
        """Another host of the same Slurm cluster, sound if any is, and the repairs that it sees there."""
        peers = [each for each in self.surveyed if first and each.slurm.get("first") == first and each.name != name]
        peer = min(peers, key=lambda each: each.state == FAILED, default=None)
        return (peer.name, peer.slurm["repairs"]) if peer else (None, {})


def _has_cards(machine: MachineHealth) -> bool:
    return bool(machine.host["facts"]["accelerators"]) or machine.state == FAILED


def _is_open(history: str | None) -> bool:
    try:
        return History.parse(history, "").current is not None
    except FleetError:
        return True  # Its own row will say what is wrong with it.
