"""A sheet for each node: a row for each test of each part, with the part's serial."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from ...module_utils._cabling.cables import Cable
from ...module_utils._cabling.judge import place
from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.rails import rails_of
from ...module_utils._facts.shapes import Facts
from ...module_utils._health import findings as health
from ...module_utils._health.findings import Finding
from .._diagnosis.fleet import MachineHealth
from .._validate.campaign import TEST_OF

PASSED, FAILED, UNKNOWN, UNTESTED, PARTLY = "passed", "failed", "unknown", "untested", "partly tested"
VERDICTS = (FAILED, UNKNOWN, UNTESTED, PARTLY, PASSED)
MACHINE = "machine"
_TESTS = {
    **TEST_OF,
    **dict.fromkeys(("cabling", "cable-crossed", "cable-missing", "cable-slow", "cable-mtu"), "cable"),
    **dict.fromkeys(("port-errors", "pcie-errors"), "errors"),
    "firmware": "firmware",
    "bios": "bios",
}


class Row(TypedDict):
    part: str
    serial: str
    test: str
    result: str
    detail: str
    action: str


class Sheet(TypedDict):
    name: str
    serial: str
    product: str
    verdict: str
    rows: list[Row]


@dataclass(frozen=True)
class Evidence:
    """What the run has of one machine, beside its health. `tested` is its part of this run's validation."""

    tested: Mapping[str, Any]
    cables: Sequence[Cable] = ()
    cabling_unknown: str | None = None
    # Of the conformance.
    compared: Mapping[str, list[str]] = field(default_factory=dict)
    reads_bios: bool = False
    # The devices whose error counters were read before and after, in one boot.
    counted: frozenset[str] = frozenset()
    # The tests that were not asked for.
    left_out: Sequence[str] = ()


@dataclass(frozen=True)
class _Part:
    name: str
    serial: str
    # What findings and tests call it.
    aliases: tuple[str, ...] = ()


def sheet_of(machine: MachineHealth, evidence: Evidence) -> Sheet:
    facts = machine.host.get("facts") or {}
    whole = _Part(MACHINE, facts.get("serial") or "")
    gpus, ports = list(_gpus(machine)), list(_ports(machine))
    rows: dict[tuple[str, str], Row] = {}

    def add(part: _Part, test: str, result: str, detail: str = "") -> None:
        rows[part.name, test] = Row(
            part=part.name, serial=part.serial, test=test, result=result, detail=detail, action=""
        )

    add(whole, "health", PASSED, "" if machine.checked_over_ssh else "by its Node alone")
    if not machine.checked_over_ssh:
        add(whole, "cables, counters and firmware", UNTESTED, "they need SSH")
    if evidence.left_out:
        add(whole, ", ".join(evidence.left_out), UNTESTED, "accel_validate_tests leaves them out")
    for test, (result, detail) in _of_machine(evidence, by_parts={"diag": bool(gpus), "nic": bool(ports)}).items():
        add(whole, test, result, detail)
    for part in (*gpus, *ports):
        add(part, "health", PASSED)
        # A guest's GPU has no counters, and a port always has some.
        if counted := not evidence.counted.isdisjoint(part.aliases):
            add(part, "errors", PASSED, "no counter rose past its limit")
        if part in gpus and (found := _of_gpu(part, evidence.tested)):
            add(part, "diag", *found)
        if part in ports:
            if not counted:
                add(part, "errors", UNTESTED, "its counters were not read twice in one boot")
            add(part, "cable", *_of_cable(part, evidence))
            if found := _of_nic(part, evidence.tested):
                add(part, "nic", *found)
    for item in machine.findings:
        part = next((each for each in (*gpus, *ports) if item["device"] in each.aliases), whole)
        test = _TESTS.get(item["check"], "health")
        if (part.name, test) not in rows:
            add(part, test, PASSED)
        _mark(rows[part.name, test], item, part is whole)
    order = [part.name for part in (whole, *gpus, *ports)]
    listed = sorted(rows.values(), key=lambda row: order.index(row["part"]))
    product = facts.get("instance_type") or facts.get("product") or machine.node.get("instance_type") or ""
    verdict = _verdict(listed, bool(evidence.tested.get("ran")))
    return Sheet(name=machine.name, serial=whole.serial, product=product, verdict=verdict, rows=listed)


def fabric_sheet(findings: Sequence[Finding]) -> Sheet | None:
    """What no one node explains: a switch, its uplinks, or the bandwidth of a whole group."""
    rows = []
    for item in (each for each in findings if each["severity"] != health.NOTE):
        row = Row(
            part=item["device"], serial="", test=_TESTS.get(item["check"], "scale"), result=PASSED, detail="", action=""
        )
        _mark(row, item, False)
        rows.append(row)
    return Sheet(name="(fabric)", serial="", product="", verdict=_verdict(rows, True), rows=rows) if rows else None


def run_sheet(troubles: Sequence[str]) -> Sheet | None:
    """What went wrong with the run itself, so that whoever reads only the sheets does not take it for a pass."""
    rows = [Row(part="run", serial="", test="run", result=UNKNOWN, detail=each, action="") for each in troubles]
    return Sheet(name="(run)", serial="", product="", verdict=UNKNOWN, rows=rows) if rows else None


def _mark(row: Row, item: Finding, name_device: bool) -> None:
    """Put a finding on its row. A note adds to what the row says, and changes its result only for a cable."""
    text = f"{item['device'] + ': ' if name_device and item['device'] else ''}{item['summary']}: {item['evidence']}"
    if item["severity"] == health.NOTE:
        row["detail"] = "; ".join(filter(None, [row["detail"], text]))
        return
    already = row["result"] in (FAILED, UNKNOWN)
    row["result"] = UNKNOWN if item["severity"] == health.UNKNOWN and row["result"] != FAILED else FAILED
    row["detail"] = f"{row['detail']}; {text}" if already else text
    row["action"] = row["action"] or item["action"]


def _verdict(rows: Sequence[Row], ran_any: bool) -> str:
    results = {row["result"] for row in rows}
    if worst := next((result for result in (FAILED, UNKNOWN) if result in results), None):
        return worst
    return UNTESTED if not ran_any else PARTLY if UNTESTED in results else PASSED


def _of_machine(evidence: Evidence, by_parts: Mapping[str, bool]) -> dict[str, tuple[str, str]]:
    tested = evidence.tested
    found = {}
    if "ran" not in tested:
        found["tests"] = UNTESTED, tested["skipped"]
    for test, detail in tested.get("ran", {}).items():
        if not by_parts.get(test):
            skipped = test == "diag" and any(each["status"] == UNTESTED for each in tested["diag"])
            found[test] = UNTESTED if skipped else PASSED, detail
    found |= {test: (UNTESTED, why) for test, why in tested.get("untested", {}).items() if not by_parts.get(test)}
    for check, compared in evidence.compared.items():
        if compared:
            found[check] = (
                PASSED,
                ", ".join(dict.fromkeys(compared)) if check == "firmware" else f"{len(compared)} settings",
            )
        elif check == "firmware" or evidence.reads_bios:
            found[check] = UNTESTED, f"it has no peer in this run, and accel_{check} wants nothing of it"
    return found


def _of_gpu(part: _Part, tested: Mapping[str, Any]) -> tuple[str, str] | None:
    if "diag" not in tested.get("ran", {}):
        return (UNTESTED, tested["untested"]["diag"]) if "diag" in tested.get("untested", {}) else None
    own = [each for each in tested["diag"] if each["device"] in ("", *part.aliases)]
    names = {status: [each["name"] for each in own if each["status"] == status] for status in (PASSED, UNTESTED)}
    detail = "; ".join(f"{status}: {', '.join(some)}" for status, some in names.items() if some)
    return PASSED if own and len(names[PASSED]) == len(own) else UNTESTED, detail or "the diagnostic left it out"


def _of_nic(part: _Part, tested: Mapping[str, Any]) -> tuple[str, str] | None:
    if "nic" not in tested.get("ran", {}):
        return (UNTESTED, tested["untested"]["nic"]) if "nic" in tested.get("untested", {}) else None
    nic = tested["nics"].get(part.aliases[0])
    if not nic or nic["gbps"] is None:
        return UNTESTED, "its port is not active, or was not given to the test"
    mark = " (simulated)" if tested.get("simulated") else ""
    return PASSED, f"{nic['gbps']:.1f} of {nic['rate']:g} Gb/s{mark}, from {nic['memory']} memory"


def _of_cable(part: _Part, evidence: Evidence) -> tuple[str, str]:
    cable = next((each for each in evidence.cables if each["port"] == part.aliases[0] and "switch" in each), None)
    where = f"{place(cable)}, {cable['link']}" if cable else ""
    if cable and not evidence.cabling_unknown:
        return PASSED, where
    return UNTESTED, "; ".join(filter(None, [where, f"not known: {evidence.cabling_unknown or 'no switch is seen'}"]))


def _gpus(machine: MachineHealth) -> Iterator[_Part]:
    own = sorted(own_devices(machine.host.get("facts") or Facts())["accelerators"], key=lambda gpu: gpu["address"])
    for index, gpu in enumerate(own):
        name = f"GPU {gpu['address']}" + (f" ({gpu['seat']})" if gpu.get("seat") else "")
        serial = " ".join(filter(None, [gpu.get("serial"), gpu.get("uuid")]))
        yield _Part(name, serial, (gpu["address"], f"GPU {index}"))


def _ports(machine: MachineHealth) -> Iterator[_Part]:
    known = {port["name"]: port for port in (machine.host.get("health") or {}).get("ports") or []}
    for rail in rails_of(machine.host.get("facts") or Facts()):
        if port := known.get(f"{rail['device']}:{rail['port']}"):
            module = port.get("optics", {}).get("serial")
            guid = ":".join(re.findall("....", port.get("guid") or ""))
            serial = " ".join(filter(None, [guid, module and f"transceiver {module}"]))
            yield _Part(f"NIC {port['name']}", serial, (port["name"], str(rail["address"]), str(rail["interface"])))
