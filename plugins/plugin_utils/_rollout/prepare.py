"""The steps that all hosts take at once: the plan, and the changes that disturb nothing."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...module_utils._engine.gres import STALE
from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import Facts
from .._base.inputs import suggestion
from .._base.nested import dig
from .._base.task import Unreachable
from .._config.advisories import VersionVariables
from .._config.health import Health
from .._config.policy import SlurmVariables
from .._disruption.cordon import read_mark
from .._disruption.outages import has_accelerators, is_ready
from .._disruption.schedulers.base import IN_REPAIR
from .._disruption.schedulers.choice import cannot_resume, scheduler_of
from .._disruption.schedulers.hook import load_hook
from .._disruption.schedulers.kubernetes import standing_of
from .._disruption.schedulers.marked import STAYS_DRAINED, DrainMark
from .._kube.client import Cluster
from .._kube.record import read_record, record_patch
from .._saved.plan import is_bound
from . import binding
from .entries import Entry, Phase
from .job import Job
from .matching import match
from .missing import expected_accelerators
from .proposal import propose
from .status import node_record, observe
from .survey import is_out, survey
from .workload import load_of

NOT_ALLOWED = "accel_reboot is never"
SLICED = "it is in no cluster, so no Lease can keep the budget across slices: run it in an unsliced job"
NO_CLUSTER = "it runs a kubelet, but no cluster is named to drain it in: set accel_kubeconfig"
CONTROL_MACHINE = "it is the control machine, which is never disrupted"
UNDER_TEST = "a validation is testing it"
SAME_CHANGE_SECONDS = 24 * 3600


def plan(job: Job) -> dict[str, Any]:
    """Plan one host and run every check that could refuse it, changing nothing. Returns accel_apply's result."""
    job.task.check_names()
    entry, policy = job.entry, job.policy
    entry.blocker = None if job.settings.reboot == "auto" else NOT_ALLOWED
    load_hook(policy)
    _check_controller(job)
    health = Health(job.task.variable)
    target = Cluster.target_of(job.task)
    nodes = survey(job.task, target) if target else []

    # A host that does not answer may be one that an earlier run left out.
    entry.out = next((standing_of(node) for node in nodes if read_mark(node).get("host") == entry.host), "")

    result = _ask(job)
    observe(entry, result, planned=True)
    facts = result["ansible_facts"]["accel"]
    entry.changed_at = dig(facts, "stack", "rollback", "time")
    entry.max_unavailable = policy.max_unavailable

    if not facts["kubelet"]["present"] and not policy.node_name:
        if policy.sliced:
            entry.blocker = entry.blocker or SLICED
    elif target is None:
        entry.blocker = NO_CLUSTER
    else:
        entry.cluster = str(target)
        entry.cluster_size = sum(map(has_accelerators, nodes))
        entry.cluster_out = sum(map(is_out, nodes))
        _join(job, nodes, facts)
    _note_outage(job, result)
    if job.operation != "uninstall":
        entry.expected = expected_accelerators(facts, entry.node, health)
    if job.machine.is_control_machine(facts["boot_id"]):
        entry.blocker = CONTROL_MACHINE
    if job.operation == "rollback" and entry.changed_at is None and facts["accelerators"]:
        entry.phase = Phase.SPARED
    elif job.task.check_mode or not entry.changes:
        _decide(job)
    entry.has_work = entry.changes or entry.rolls or job.operation == "rollback" or job.record_is_stale
    # The next step checks the rails' addresses across the inventory.
    entry.has_work |= bool(entry.rails)
    binding.hold(job, result)
    if entry.changes or entry.rolls:
        _note_load(job, result)
    if job.task.dry_pass:
        job.ledger.write("proposals", entry.host, propose(job, result))
    return result


def planned_record(entry: Entry) -> dict[str, Any] | None:
    """The record that a real run would leave on the Node. In check mode the cluster plays read this instead."""
    if entry.node is None or entry.record is None:
        return None
    harmless = entry.needs == "none" and (entry.changes or entry.rolls)
    gets_there = harmless or (entry.needs != "none" and not entry.blocker and entry.phase is not Phase.SPARED)
    expected = replace(entry, state="verified", reason="") if gets_there else entry
    name = entry.node["metadata"]["name"]
    patch = record_patch({"metadata": {}}, node_record(expected, entry.node)) or {}
    return {"name": name, **patch["metadata"]}


def spare_from_rollback(entries: list[Entry]) -> list[Entry]:
    """Leave out the hosts that the fleet's latest change never reached. Returns their entries."""
    newest = max((entry.changed_at or 0 for entry in entries), default=0)
    spared = [
        entry for entry in entries if entry.changed_at is not None and entry.changed_at < newest - SAME_CHANGE_SECONDS
    ]
    for entry in spared:
        entry.state, entry.changes, entry.plan = "pending", False, []
        entry.phase = Phase.SPARED
        entry.reason = "its latest change is over a day older than the fleet's; to undo that one, name it with --limit"
    return spared


def stage(job: Job) -> None:
    """Apply what harms no running work, and download the rest."""
    if job.entry.changes:
        with job.exclusively() as confirm:
            confirm()
            observe(job.entry, job.machine.apply(safe=True, **job.options))
            _decide(job)
            job.write_record()
    elif job.record_is_stale and not job.entry.resumes:
        job.write_record()


def _check_controller(job: Job) -> None:
    name = SlurmVariables(job.task.variable).slurm_controller
    if name and name not in (hosts := job.task.group("all")):
        raise FleetError(
            f"accel_slurm_controller is {name}, which is no host of the inventory.{suggestion(name, hosts)}"
        )


def _ask(job: Job) -> dict[str, Any]:
    options = job.options | (
        {"offers": True} if job.task.dry_pass and VersionVariables(job.task.variable).offers else {}
    )
    try:
        return job.machine.plan(**options)
    except Unreachable:
        raise
    except FleetError:
        if not job.machine.find_python(install=not (job.task.check_mode or is_bound(job.task))):
            raise
    job.entry.python = job.machine.python
    return job.machine.plan(**options)


def _join(job: Job, nodes: list[dict[str, Any]], facts: Facts) -> None:
    entry, policy = job.entry, job.policy
    try:
        entry.node = node = match(nodes, facts, entry.host, policy.node_name)
    except FleetError as error:
        entry.blocker = f"it cannot be drained. {error}"
        if entry.record:
            entry.remarks.append(f"nothing is recorded on a Node: {error}")
        return
    read_record(node)  # raises if a newer release wrote the record, which we must not overwrite
    if entry.needs != "none" and (down := [each["metadata"]["name"] for each in nodes if not is_ready(each)]):
        job.ledger.write("down", str(entry.cluster), down)
    entry.zone = node["metadata"]["labels"].get(policy.batch_label)


def _note_outage(job: Job, plan: dict[str, Any]) -> None:
    """Note whether the host is out of service, and whether that is an earlier run's doing."""
    entry = job.entry
    cordon = read_mark(entry.node) if entry.node else {}
    drain = DrainMark.read(job.machine, plan)
    entry.resumes = bool(cordon or drain)
    entry.untouched = entry.resumes and not (cordon.get("touched") or (drain and drain.touched))
    facts = plan["ansible_facts"]["accel"]
    kind = scheduler_of(facts, job.policy, drain, in_cluster=entry.node is not None)
    drained = STAYS_DRAINED if drain else ""
    if kind:
        drained = kind(job.machine, job.policy, job.task.progress, lambda: plan, facts, drain).standing()
    standing = standing_of(entry.node) if entry.node else ""
    if entry.node and not standing and not is_ready(entry.node):
        standing = "Its Node was not Ready when the run began."
    entry.out = f"{standing} {drained}".strip()
    entry.blocker = UNDER_TEST if facts["stack"].get("testing") else cannot_resume(kind, drain) or entry.blocker
    if cordon.get("for_repair"):
        entry.blocker = IN_REPAIR
    if job.operation == "slurm" and entry.resumes and not (drain and drain.for_slurm):
        entry.blocker = "only the playbook nodes can verify it"


def _note_load(job: Job, plan: dict[str, Any]) -> None:
    """Note what decides the host's place in the order, should it get a turn."""
    entry, facts = job.entry, plan["ansible_facts"]["accel"]
    if entry.needs != "none" and not entry.blocker:
        entry.load = load_of(job, plan)
    entry.scheduler_facts = {"hostname": facts.get("hostname"), "slurm": facts.get("slurm", {})}
    other_devices = entry.divides or job.settings.mig is not None or any(STALE in each for each in plan["pending"])
    can_tell = entry.in_slurm and bool(SlurmVariables(job.task.variable).slurm_controller)
    entry.may_be_held = can_tell and (other_devices or job.operation not in ("converge", "kernel"))


def _decide(job: Job) -> None:
    """Decide whether the host gets a turn in the roll.

    A host that an earlier run left out of service gets one even where this run may not reboot: to finish, or to
    return as it was.
    """
    entry = job.entry
    can_return = entry.resumes and entry.blocker in (None, NOT_ALLOWED)
    if entry.needs == "none":
        entry.phase = Phase.ROLLING if can_return else Phase.PLANNED
        if entry.resumes and entry.state == "verified":
            cause = "" if can_return else f", and {entry.blocker}"
            entry.state, entry.reason = "pending", f"an earlier run left it out of service{cause}"
    elif entry.blocker:
        entry.reason += f": {entry.blocker}"
        if can_return and entry.untouched:
            entry.phase = Phase.ROLLING
    else:
        entry.phase = Phase.ROLLING
