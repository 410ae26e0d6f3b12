"""Carry out one Slurm node's share of the fleet's quarantine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._slurm.client import QUARANTINE
from ...module_utils._slurm.quarantine import reason
from .._base.ledger import Ledger
from .._base.task import Task
from .._diagnosis.fleet import machines
from . import quarantine


def carry_out(task: Task, snapshot: Callable[[], Mapping[str, Any]], maximum: Any) -> dict[str, Any]:
    """Drain or release this host. The first host that gets here plans for all."""
    ledger = Ledger()
    seen = ledger.read("health", task.host) or {}
    if not (seen.get("health") or {}).get("slurm"):
        return {}
    plan = ledger.once(f"quarantine {task.task_id} {task.batch[0]}", lambda: _plan(snapshot(), maximum))
    if task.host in plan["kept"]:
        task.remark(f"stays drained in Slurm: {plan['kept'][task.host]}")
    if task.host not in plan["reasons"]:
        return {}
    why = plan["reasons"][task.host]
    task.remark(f"drain in Slurm: {why}" if why else "resume in Slurm")
    if not task.check_mode:
        arguments = {"action": "drain", "reason": why} if why else {"action": "release"}
        seen["health"]["slurm"] = task.call_module("accel.fleet.accel_slurm", arguments)["standing"]
        ledger.write("health", task.host, seen)
    return {"changed": True}


def _plan(snapshot: Mapping[str, Any], maximum: Any) -> dict[str, Any]:
    """The reason for each host that is to be drained, or None to release it; and why others stay drained."""
    plan = quarantine.plan(machines(snapshot), maximum)
    reasons: dict[str, str | None] = {each.name: None for each in plan.release if each.held_in_slurm}
    for machine in (each for each in plan.taint if each.open_in_slurm):
        test = quarantine.mark_of(machine)["validation"]
        reasons[machine.name] = reason(f"{QUARANTINE} ({test})" if test else QUARANTINE, machine.findings)
    return {"reasons": reasons, "kept": {each.name: why for each, why in plan.kept if each.held_in_slurm}}
