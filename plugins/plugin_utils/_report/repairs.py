"""The nodes' repairs as the report shows them, and the parts that fail again and again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._diagnosis.fleet import MachineHealth
from .._diagnosis.history import History
from .._saved.files import TIME_FORMAT


def of_machine(machine: MachineHealth, taken: str) -> list[dict[str, Any]]:
    """Its cases, newest first. One that has not ended is out until the snapshot was `taken`."""
    try:
        history = History.parse(machine.node.get("repairs") or dig(machine.host, "health", "repairs"), "")
    except FleetError:
        return []  # The playbook repair says what is wrong with it.
    return [
        {
            "began": datetime.fromtimestamp(case.began, timezone.utc).strftime(TIME_FORMAT),
            "faults": [fault["summary"] for fault in case.faults],
            "parts": case.parts,
            "remedies": [step.remedy for step in case.steps],
            "state": case.state,
            "reason": case.reason,
            "seconds_out": max(0, (case.ended or _seconds(taken)) - case.began),
        }
        for case in reversed(history.cases)
    ]


def repeat_offenders(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The serials that have failed more than once, in whichever nodes, worst first."""
    found = defaultdict(list)
    for row in rows:
        for case in row["repairs"]:
            for part in (each for each in case["parts"] if each["serial"]):
                found[part["serial"]].append((case["began"], row["name"], part["seat"], case["seconds_out"]))
    offenders = [
        {
            "serial": serial,
            "faults": len(cases),
            "places": list(
                dict.fromkeys(", ".join(filter(None, each[1:3])) for each in sorted(cases, key=lambda each: each[0]))
            ),
            "seconds_out": sum(each[3] for each in cases),
        }
        for serial, cases in found.items()
        if len(cases) > 1
    ]
    return sorted(offenders, key=lambda each: (-each["faults"], each["serial"]))


def _seconds(stamp: str) -> int:
    return int(datetime.strptime(stamp, TIME_FORMAT).replace(tzinfo=timezone.utc).timestamp())
