"""The work on a host that its turn would evict or wait for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import Facts
from .._disruption import forecast
from .._disruption.forecast import AWAITED, BLOCKS, Hit, hit
from .._disruption.schedulers.base import named
from .._disruption.schedulers.choice import scheduler_of
from .._disruption.schedulers.hook import Hook
from .._disruption.schedulers.kubernetes import Kubernetes
from .._disruption.schedulers.marked import Marked
from .._disruption.work import selector_for
from .entries import Load
from .job import Job

Result = Mapping[str, Any]
_OF_THE_HOOK = hit("whatever the drain hook waits for", AWAITED)


def hits(job: Job, plan: Result) -> list[Hit]:
    entry, policy = job.entry, job.policy
    found = forecast.fates(_pods(job), selector_for(entry.node, policy), policy.drain_force) if entry.node else []
    if scheduler := _own_scheduler(job, plan["ansible_facts"]["accel"]):
        try:
            found += [hit(work, AWAITED) for work in scheduler.protected_work()]
        except FleetError as error:
            found.append(hit("Slurm", BLOCKS, f"it cannot be asked. {error}"))
        if isinstance(scheduler, Hook):
            found.append(_OF_THE_HOOK)
    elif strangers := named(
        [each for each in plan["busy"] if not (entry.node and each.get("pod"))], policy.drain_ignore
    ):
        found.append(hit(strangers, BLOCKS, "nothing can drain that, so the host is left pending"))
    return found


def load_of(job: Job, plan: Result) -> Load:
    """How busy the host's devices are. That only sets the order. What can't be read now is the turn's to report."""
    try:
        if any(each["fate"] == AWAITED and each != _OF_THE_HOOK for each in hits(job, plan)):
            return Load.PROTECTED
        in_use = job.entry.node and any(pod["device"] for pod in _pods(job))
    except FleetError:
        return Load.BUSY
    return Load.BUSY if in_use or named(plan["busy"], job.policy.drain_ignore) else Load.IDLE


def has_protected_work(job: Job) -> bool:
    """Whether the host has protected work now, or can't be asked."""
    try:
        if job.node_name and Kubernetes(job.gate, job.node_name, job.entry.host).protected_work():
            return True
        scheduler = _own_scheduler(job, job.entry.scheduler_facts)
        return bool(scheduler and scheduler.protected_work())
    except FleetError:
        return True


def _own_scheduler(job: Job, facts: Facts) -> Marked | None:
    kind = scheduler_of(facts, job.policy, None, in_cluster=job.entry.node is not None)
    return kind(job.machine, job.policy, job.task.progress, dict, facts, None) if kind else None


def _pods(job: Job) -> list[dict[str, Any]]:
    """The cluster's pods are listed once, and each host reads its own."""
    ledger, cluster = job.ledger, job.entry.cluster

    def list_all() -> None:
        for node, pods in forecast.pods_by_node(job.cluster).items():
            ledger.write("pods", f"{cluster} {node}", pods)

    ledger.once(f"pods {cluster}", list_all)
    return list(ledger.read("pods", f"{cluster} {job.node_name}") or [])
