"""What a run proposes to do on one host: its share of a plan."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from ...module_utils._errors import FleetError
from .._base.intents import Intent, intent
from .._base.redaction import redacted
from .._config.digests import variable_digests
from .._config.health import Watch
from .._config.policy import Policy, SlurmVariables
from .._config.settings import Settings
from .._disruption.budget import blockers
from .._disruption.outages import is_control_plane
from .._kube.record import read_record
from . import workload
from .job import Job

Result = Mapping[str, Any]
_GROUPS = (Settings, Watch, SlurmVariables, Policy)


def changes_of(job: Job, plan: Result) -> list[Intent]:
    """The changes in a result of accel_apply, but for the record of the state, which follows any."""
    changes = [
        intent(step["component"], step["type"], step["name"], step["change"], digest or "", step["needs"])
        for step, digest in zip_longest(plan["plan"], plan.get("digests", ()))
        if step["component"] != "state"
    ]
    texts = _hidden(job, [[each["name"], each["change"]] for each in changes])
    return [{**each, "name": name, "change": change} for each, (name, change) in zip(changes, texts, strict=True)]


def variables_of(job: Job) -> dict[str, str]:
    return variable_digests(job.task, _GROUPS)


def machine_of(plan: Result) -> str:
    return str(plan["ansible_facts"]["accel"].get("system_uuid") or "")


def is_disrupted(job: Job, plan: Result) -> bool:
    return plan["needs"] != "none" and not job.entry.blocker


def propose(job: Job, plan: Result) -> dict[str, Any]:
    entry, facts = job.entry, plan["ansible_facts"]["accel"]
    turn, changes = is_disrupted(job, plan), changes_of(job, plan)
    told = {
        "overrides": plan.get("overrides", []),
        "notes": [*entry.remarks, entry.caveat, entry.out],
        "work": workload.hits(job, plan) if turn else [],
        "obstacles": _gate_blockers(job) if turn and entry.node else [],
    }
    return {
        **_hidden(job, told),
        "driver": _hidden(job, entry.driver),
        "machine": machine_of(plan),
        "system": facts.get("os", {}).get("name", ""),
        "needs": plan["needs"],
        "turn": turn,
        "budget": job.policy.max_unavailable,
        "follow_ups": bool(plan.get("follow_ups")),
        "changes": changes,
        "variables": [{"name": name, "digest": digest} for name, digest in variables_of(job).items()],
        "way_back": _way_back(job, plan, changes) if changes else "",
        "branches": plan.get("offers", {}).get("branches", []),
        "joins": bool(entry.node and entry.record and not read_record(entry.node)),
        "controller": SlurmVariables(job.task.variable).slurm_controller if entry.in_slurm else None,
        "remarks": len(entry.remarks),
    }


def _hidden(job: Job, value: Any) -> Any:
    return redacted(value, job.task.secrets_of(Settings.names()))


def _gate_blockers(job: Job) -> list[str]:
    """What the gate would hold the host's turn up for. The budget is the same for all, so one host asks for it."""
    entry = job.entry

    def room() -> list[str]:
        try:
            return blockers(job.gate.leases, {job.node_name: "disrupt"}, job.gate.budget(entry.cluster_size))
        except FleetError as error:
            return [str(error)]

    found = [] if entry.resumes else list(job.ledger.once(f"room {entry.cluster}", room))
    if entry.node and is_control_plane(entry.node):
        found += filter(None, [job.gate.tally.control_plane_objection([job.node_name])])
    return found


def _way_back(job: Job, plan: Result, changes: list[Intent]) -> str:
    stack = plan["ansible_facts"]["accel"].get("stack", {})
    driver = stack.get("driver", {})
    if job.operation in ("rollback", "uninstall"):
        return "The playbook nodes converges it again."
    if driver.get("source") == "runfile" and any(each["name"].startswith("runfile ") for each in changes):
        return f"None. Keep the runfile of {driver['version']}: after the playbook uninstall it can be run again."
    replaces = any(each["type"] == "package" and not each["change"].startswith("install") for each in changes)
    if replaces and not job.settings.rollback:
        return "No rollback, since accel_rollback is false. Ask for the earlier versions, if a repository has them."
    if not replaces and not any(stack.get(name, {}).get("ours") for name in ("driver", "rdma", "toolkit")):
        return "The playbook uninstall takes away what this adds."
    moves = driver.get("version") and driver["version"] != plan["versions"].get("driver")
    then = f"set accel_driver_version to {driver['version']}" if moves else "put the variables back"
    return f"The playbook rollback returns to the present state, with no need of a repository. Then {then}."
