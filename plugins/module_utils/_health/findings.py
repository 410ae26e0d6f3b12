"""What a check says: findings, each with evidence and an action, and the status that they add up to."""

from __future__ import annotations

from typing import Iterable, TypedDict

from .._host import Output


class Finding(TypedDict):
    """One thing that a check found. `device` is empty where it concerns the whole machine."""

    check: str
    severity: str
    device: str
    summary: str
    evidence: str
    action: str


FAILED, UNKNOWN, DEGRADED, NOTE, HEALTHY = "failed", "unknown", "degraded", "note", "healthy"
# Unknown outranks degraded: a check that gave no answer may hide a failure.
SEVERITIES = (FAILED, UNKNOWN, DEGRADED, NOTE)

RESET = "Drain the node, then reset the accelerator or reboot. If this returns, have the hardware serviced."
REPLACE = "Drain the node and have the accelerator replaced."
RESEAT = "Drain and reboot the node. If the device is still missing, power-cycle it and have the hardware serviced."
CABLE = "Check the cable, its transceivers and the switch port."

_MAX_EVIDENCE = 600


def finding(check: str, severity: str, summary: str, evidence: str, action: str, device: str = "") -> Finding:
    evidence = evidence.strip().encode("utf-8", "replace").decode()
    if len(evidence) > _MAX_EVIDENCE:
        evidence = evidence[:_MAX_EVIDENCE] + " ..."
    return {
        "check": check,
        "severity": severity,
        "device": device,
        "summary": summary,
        "evidence": evidence or "(no output)",
        "action": action,
    }


def unanswered(command: str, output: Output) -> Finding:
    """A query that failed or hung."""
    if output.rc is None:
        action = "Drain and reboot the node: a query that hangs usually means stuck firmware or a stuck driver."
        return finding("query", UNKNOWN, f"{command} hangs", output.reason, action)
    return finding("query", UNKNOWN, f"{command} failed", output.reason, _by_hand(command))


def unreadable(command: str, evidence: str, device: str = "") -> Finding:
    """An answer that is cut short, garbled or an error."""
    return finding("query", UNKNOWN, f"{command} gave no usable answer", evidence, _by_hand(command), device)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda item: SEVERITIES.index(item["severity"]))


def status_of(findings: Iterable[Finding]) -> str:
    present = {item["severity"] for item in findings}
    return next((severity for severity in (FAILED, UNKNOWN, DEGRADED) if severity in present), HEALTHY)


def accept(findings: Iterable[Finding], ignored: Iterable[str]) -> list[Finding]:
    """Turn the findings of ignored checks into notes. What is unknown stays unknown."""
    names = set(ignored)
    return [
        {**item, "severity": NOTE} if item["check"] in names and item["severity"] != UNKNOWN else item
        for item in findings
    ]


def _by_hand(command: str) -> str:
    return f"Run {command} on the node as root, and read the kernel log for the cause."
