"""Open a node's case, collect its evidence, and hand it over to a person."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence

from ...module_utils._errors import FleetError
from ...module_utils._health.findings import Finding
from ...module_utils._slurm.client import FOR_REPAIR
from .._base.ledger import Ledger
from .._base.task import Unreachable
from .._diagnosis import remedies
from .._diagnosis.history import HANDED_OVER, Case, Fault
from . import evidence, notices, summary
from .server import Server

_MOST_FAULTS = 5


def open_case(server: Server, faults: Sequence[Finding]) -> Case:
    parts = summary.faulty_parts(server.health, faults) if server.health else []
    case = Case(int(time.time()), list(map(_kept, faults[:_MOST_FAULTS])), parts, server.serials, server.boot_id)
    server.history.cases.append(case)
    server.save()
    return case


def add_faults(server: Server, case: Case, faults: Sequence[Finding]) -> None:
    """Keep one fault of each check that the case lacks, so that every later retest repeats what has failed."""
    known = {fault["check"] for fault in case.faults}
    case.faults += {item["check"]: _kept(item) for item in faults if item["check"] not in known}.values()
    server.save()


def _kept(item: Finding) -> Fault:
    return Fault(check=item["check"], device=item["device"], summary=item["summary"][:200])


def collect(server: Server, faults: Sequence[Finding]) -> str:
    """Returns why some of the evidence is lacking, or nothing. That keeps no node from its remedy."""
    folder, cases = evidence.Folder(server.task, server.name), server.history.cases
    # A fault that is back after a reset, in the same boot, is a new one.
    remedied = max((step.time for case in cases for step in case.steps), default=0)
    page = _page(server, faults)
    folder.write("machine.json", json.dumps(server.identity()))
    if not server.health:
        events = server.gate.cluster.list(
            "v1", "Event", fields=f"involvedObject.kind=Node,involvedObject.name={server.name}"
        )
        parts = {
            "summary.md": page,
            "node.json": json.dumps(server.node, indent=1),
            "events.json": json.dumps(events, indent=1),
        }
        is_new = folder.pack(evidence.key_of(server.boot_id, faults, remedied), parts)
    else:
        server.progress("collecting the evidence")
        try:
            is_new = folder.fetch(evidence.on_host(server.task, server.health, faults, page, {"key": remedied})["path"])
        except Unreachable:
            raise
        except FleetError as error:
            folder.write("summary.md", page)
            return str(error)
    if is_new:
        server.changed = True
        folder.write("summary.md", page)
    return ""


def hand_over(server: Server, faults: Sequence[Finding], why: str, awaits_reboot: bool = False) -> str:
    """Keep the node out with the reason, which it returns. A host that is down may have no case that can be read."""
    case = server.history.current
    reason = ": ".join(filter(None, [why, remedies.in_words(faults or (case.faults if case else ()))]))
    server.confirm()
    server.scheduler.set_aside(f"handed over: {reason}")
    if not server.health and server.candidate.peer:
        relay = {"peer": server.candidate.peer, "nodes": server.candidate.in_slurm}
        Ledger().write("repair_relays", server.name, {**relay, "reason": f"{FOR_REPAIR}: handed over: {reason}"})
    if case:
        case.state, case.reason, case.awaits_reboot = HANDED_OVER, reason[:500], awaits_reboot
        case.boot_id, case.serials = server.boot_id, list(dict.fromkeys([*case.serials, *server.serials]))
        server.save()
    if faults and (server.health or not server.candidate.over_ssh):
        evidence.Folder(server.task, server.name).write("summary.md", _page(server, faults))
    server.tell("RepairHandedOver", f"handed over: {reason}", warning=True)
    return reason


def notify(server: Server, reason: str) -> str:
    """Post a hand-over to the webhook, unless it has it. Returns why that failed, or nothing."""
    case, url = server.history.current, server.repair.repair_webhook
    if not url or (case and case.notified):
        return ""
    folder = evidence.Folder(server.task, server.name)
    body = {"node": server.name, "reason": reason, "summary": folder.summary(), "evidence": folder.path}
    try:
        notices.post(url, {"text": f"accel.fleet has handed {server.name} over: {reason}", **body})
    except FleetError as error:
        return str(error)
    if case:
        case.notified = True
        server.save()
    return ""


def _page(server: Server, faults: Sequence[Finding]) -> str:
    if server.health:
        return summary.of_host(server.name, server.health, faults, server.history.cases)
    return summary.of_node(server.seen, faults, server.history.cases)
