"""One page on a faulty machine, to paste into a vendor's ticket."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

from ...module_utils._health.findings import Finding
from .._diagnosis.history import Case, Part

_MOST_FAULTS, _MOST_CASES = 8, 5


def faulty_parts(health: Mapping[str, Any], faults: Sequence[Finding]) -> list[Part]:
    """The accelerators that the faults name, and those that have left the bus."""
    present = {gpu["address"] for gpu in health["ansible_facts"]["accel"]["accelerators"]}
    named = {item["device"] for item in faults}
    return [
        Part(address=address, serial=known.get("serial"), seat=known.get("seat"))
        for address, known in health["identities"].items()
        if address in named or address not in present
    ]


def of_host(name: str, health: Mapping[str, Any], faults: Sequence[Finding], cases: Sequence[Case] = ()) -> str:
    facts = health["ansible_facts"]["accel"]
    machine = {
        "Product": facts.get("instance_type") or facts["product"],
        "Serial": facts["serial"],
        "System UUID": facts["system_uuid"],
        "System": f"{facts['os']['name']}, kernel {facts['kernel']}",
        "Accelerators": ", ".join(sorted({f"{gpu['model']} [{gpu['pci_id']}]" for gpu in facts["accelerators"]})),
        "Driver": health["driver"],
    }
    answering = {device["address"]: device for device in health["devices"]}
    parts = []
    for part in faulty_parts(health, faults):
        device = answering.get(part["address"], {})
        details = {
            "serial": part["serial"] or "not known",
            "seat": part["seat"] or "not known",
            "UUID": health["identities"][part["address"]].get("uuid"),
            "model": device.get("name"),
            "firmware": device.get("firmware"),
        }
        told = ", ".join(f"{key} {value}" for key, value in details.items() if value)
        parts.append(f"{part['address']}: {told}{'' if device else '. It no longer answers'}")
    return _page(name, machine, faults, parts, cases)


def of_node(seen: Mapping[str, Any], faults: Sequence[Finding], cases: Sequence[Case]) -> str:
    machine = {
        "Product": seen["instance_type"] or seen["product"],
        "System UUID": seen["system_uuid"],
        "System": f"{seen['os']}, kernel {seen['kernel']}",
        "Driver": seen["driver"],
    }
    return _page(seen["name"], machine, faults, ["Without SSH, no serial, log or bug report can be had."], cases)


def _page(
    name: str, machine: Mapping[str, Any], faults: Sequence[Finding], parts: Sequence[str], cases: Sequence[Case]
) -> str:
    sections = {
        "Machine": [f"{key}: {value or 'not known'}" for key, value in machine.items()],
        "Faults": [f"{item['device']} {item['summary']}: {item['evidence']}" for item in faults[:_MOST_FAULTS]],
        "Parts": parts,
        "History": [_told(case) for case in cases[-_MOST_CASES:]],
    }
    blocks = [f"# {name}, {_when(datetime.now(timezone.utc).timestamp())}"]
    # The lines are indented as code, so that a log's text stays text.
    blocks += [
        "\n".join([f"## {title}\n", *(f"    {' '.join(line.split())}" for line in lines)])
        for title, lines in sections.items()
        if lines
    ]
    return "\n\n".join(blocks) + "\n"


def _told(case: Case) -> str:
    faults = "; ".join(fault["summary"] for fault in case.faults[:2])
    steps = ", ".join(f"{step.remedy} ({step.outcome or 'begun'})" for step in case.steps) or "no remedy"
    return f"{_when(case.began)}: {faults}. Given: {steps}. Now {case.state}."


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
