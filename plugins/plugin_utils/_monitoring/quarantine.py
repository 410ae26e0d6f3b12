"""Take failed nodes out under a fleet-wide cap, by a taint or in Slurm, and release them once they check healthy."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._health.findings import FAILED, HEALTHY
from ...module_utils._shares import portion
from ...module_utils._slurm.client import QUARANTINE as IN_SLURM
from .._config.health import Reporting
from .._diagnosis.fleet import MachineHealth


@dataclass
class QuarantinePlan:
    cap: int
    taint: list[MachineHealth] = field(default_factory=list)
    release: list[MachineHealth] = field(default_factory=list)
    withheld: list[MachineHealth] = field(default_factory=list)
    kept: list[tuple[MachineHealth, str]] = field(default_factory=list)


def cap_of(value: Any, nodes: int) -> int:
    """How many nodes may be in quarantine. A percentage rounds down, but not to zero."""
    return portion(Reporting.quarantine_max.read(value), nodes)


def plan(fleet: list[MachineHealth], maximum: Any) -> QuarantinePlan:
    """Choose the nodes to taint and to release.

    The same fleet gives the same plan, so each cluster can carry out its own share of it.
    """
    members = [
        each for each in fleet if (each.node or each.slurm) and (_has_accelerators(each) or each.state == FAILED)
    ]
    members.sort(key=lambda each: (not each.node, each.cluster or "", each.node.get("name") or each.name))
    result = QuarantinePlan(cap_of(maximum, len(members)))
    held = [each for each in fleet if _is_held(each)]
    for machine in held:
        if reason := _why_kept(machine):
            result.kept.append((machine, reason))
        else:
            result.release.append(machine)
    # A release makes room only in the next run, since it may yet fail in another cluster.
    room = max(result.cap - len(held) - _held_unseen(fleet), 0)
    # A node whose GPUs are being moved is short of them for a while.
    failed = [each for each in members if each.state == FAILED and _is_open(each) and not each.node.get("moving")]
    # One that is out for one of two schedulers has its place under the cap already.
    new = [each for each in failed if not _is_held(each)]
    result.taint, result.withheld = [each for each in failed if _is_held(each)] + new[:room], new[room:]
    return result


def _has_accelerators(machine: MachineHealth) -> bool:
    return bool(machine.node["vendor"] if machine.node else machine.host["facts"]["accelerators"])


def _is_held(machine: MachineHealth) -> bool:
    return machine.node.get("quarantine") is not None or bool(machine.held_in_slurm)


def _is_open(machine: MachineHealth) -> bool:
    return bool(machine.node and machine.node["quarantine"] is None) or machine.open_in_slurm


def _held_unseen(fleet: list[MachineHealth]) -> int:
    """Slurm's nodes that are out for faults, and that this run has not asked."""
    totals: dict[str, int] = {}
    for standing in (each.slurm for each in fleet if "held" in each.slurm):
        totals[standing["first"]] = max(standing["held"], totals.get(standing["first"], 0))
    return max(0, sum(totals.values()) - sum(len(each.held_in_slurm) for each in fleet))


def mark_of(machine: MachineHealth) -> dict[str, Any]:
    reasons = [f"{item['device']} {item['summary']}".strip() for item in machine.findings if item["severity"] == FAILED]
    tested = machine.validation.get("findings", [])
    own = machine.host["health"]["findings"] if machine.checked_over_ssh else []
    return {
        "reason": "; ".join(reasons)[:500],
        "over_ssh": any(item["severity"] == FAILED for item in own),
        "plugin": any(item["check"] == "allocatable" for item in machine.findings),
        "validation": next((item["check"] for item in tested if item["severity"] == FAILED), None),
        "boot_id": machine.node.get("boot_id"),
    }


def _why_kept(machine: MachineHealth) -> str | None:
    mark = machine.node.get("quarantine")
    if mark == {}:
        return "someone set the taint by hand"
    # In Slurm the reason is all the mark there is.
    tests = re.findall(rf"^{re.escape(IN_SLURM)} \((\w+)\)", "\n".join(machine.held_in_slurm), re.MULTILINE)
    mark = mark or {"validation": next(iter(tests), None)}
    if mark.get("repair") or "repair" in tests:
        return "only the playbook repair returns it"
    if machine.held_in_slurm and machine.host["facts"]["stack"]["drained"]:
        return "a rollout or a test has it"
    if machine.state != HEALTHY:
        return f"it is {machine.state}"
    passed = {"smoke": machine.validation.get("smoke") == "passed", "collective": machine.validation.get("busbw")}
    passed |= {test: test in machine.validation.get("ran", ()) for test in ("diag", "soak")}
    if mark.get("validation") and not passed.get(mark["validation"]):
        return f"it failed the {mark['validation']} test, and has not passed it since"
    if machine.checked_over_ssh:
        return None
    if mark.get("over_ssh"):
        return "its fault was seen over SSH, and this run did not check it over SSH"
    if mark.get("plugin") and mark.get("boot_id") == machine.node["boot_id"]:
        return "it has not rebooted, and a restart of the device plugin is no repair"
    return None
