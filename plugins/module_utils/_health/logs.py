"""Faults that leave a line in a log.

Xids, AMD's and Intel's hardware errors, NVSwitch errors, peer-memory errors and flapping links.
"""

from __future__ import annotations

import re
import time
from collections import Counter
from typing import Any

from .findings import DEGRADED, FAILED, RESET, Finding, finding, unreadable
from .readings import pci_address

_XID = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F:.]+)[^)]*\): ([0-9]{1,4}),")
_SXID = re.compile(r"SXid \((?:PCI:)?([0-9a-fA-F:.]+)\): ([0-9]+), (Non-fatal|Fatal)")
_SWITCH_ERROR = re.compile(r"NVSwitch (non-fatal|fatal) error ([0-9]+) .*?pci bus id ([0-9a-fA-F:.]+)")
_FALLEN = re.compile(r"NVRM:.*?([0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}).*fallen off the bus")
_CARRIER = re.compile(r"(ib\w*): lost carrier", re.IGNORECASE)
_ADDRESS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
# By the driver that writes it, a line that fails a card: its check, its summary and its pattern.
_FATAL = {
    "amdgpu": (
        ("ecc", "The driver logged uncorrectable errors", r"(?<![0-9])[1-9][0-9]* (new )?uncorrectable hardware error"),
        ("ecc", "The driver logged uncorrectable errors", r"uncorrectable hardware error\(\w+\) detected"),
        ("recovery", "A reset of the GPU failed", r"GPU reset\([0-9]+\) failed"),
    ),
    "habanalabs": (("recovery", "A reset of the card failed", r"Failed to reset! Device is NOT usable"),),
}
_OFF_THE_BUS = 79
# One or two losses are a cable moved or a switch restarted.
_FLAPS = 3


def last_xid(log: str) -> dict[str, Any]:
    """A place in the kernel's log: its last Xid line, and how often it has that. Without time stamps lines repeat."""
    lines = [line for line in log.splitlines() if _XID.search(line)]
    return {"line": lines[-1], "count": lines.count(lines[-1])} if lines else {}


def without_xids_up_to(log: str, place: dict[str, Any]) -> str:
    """The log without the Xids that a reset has dealt with. If their last has left the ring buffer, all have."""
    lines = log.splitlines()
    found = [at for at, line in enumerate(lines) if line == place.get("line")][: place.get("count")]
    end = found[-1] + 1 if found else 0
    return "\n".join([line for line in lines[:end] if not _XID.search(line)] + lines[end:])


def kernel_findings(log: str, xids: dict[str, Any]) -> list[Finding]:
    """One finding for each device and code, however many lines repeat it."""
    seen: dict[tuple[str, int], list[str]] = {}
    switches: dict[tuple[str, str, str], str] = {}
    peermem, garbled = [], []
    for line in log.splitlines():
        if match := _XID.search(line):
            seen.setdefault((pci_address(match[1]), int(match[2])), []).append(line)
        elif match := _FALLEN.search(line):
            seen.setdefault((pci_address(match[1]), _OFF_THE_BUS), [line])
        elif match := _SXID.search(line):
            switches.setdefault((match[1], match[2], match[3].lower()), line)
        elif "NVRM: Xid" in line:
            garbled.append(line)
        elif "nvidia-peermem" in line and "ERROR" in line:
            peermem.append(line)
    found = [_xid(device, code, lines, xids) for (device, code), lines in seen.items()]
    found += [_switch_error(*key, line) for key, line in switches.items()]
    found += _other_vendors(log)
    if garbled:
        found.append(unreadable("dmesg", garbled[0]))
    if peermem:
        action = "Bring the GPU driver and the RDMA stack to matching releases and reboot, or move to DMA-BUF."
        found.append(finding("peermem", DEGRADED, f"nvidia-peermem logged {len(peermem)} errors", peermem[0], action))
    return found


def fabric_manager_findings(log: str, booted: float) -> list[Finding]:
    """NVSwitch errors since the boot. Fabric Manager's log outlives a reboot, so older lines are left out."""
    errors: dict[tuple[str, str, str], str] = {}
    for line in log.splitlines():
        if (match := _SWITCH_ERROR.search(line)) and _written(line) >= booted:
            errors.setdefault((match[3], match[2], match[1]), line)
    return [_switch_error(*key, line) for key, line in errors.items()]


def flap_findings(log: str) -> list[Finding]:
    losses = Counter(_CARRIER.findall(log))
    action = "Reseat or replace the cable and its transceivers, and check the switch port."
    return [
        finding("link-flap", DEGRADED, f"{name} flaps", f"{name}: lost carrier, {count} times in a day", action, name)
        for name, count in losses.items()
        if count >= _FLAPS
    ]


def _other_vendors(log: str) -> list[Finding]:
    found: dict[tuple[str, str], Finding] = {}
    for driver, rules in _FATAL.items():
        for line in (line for line in log.splitlines() if driver in line):
            for check, summary, pattern in rules:
                if re.search(pattern, line):
                    device = match[0] if (match := _ADDRESS.search(line)) else ""
                    found.setdefault((check, device), finding(check, FAILED, summary, line, RESET, device))
    return list(found.values())


def _xid(device: str, code: int, lines: list[str], xids: dict[str, Any]) -> Finding:
    kind = next((kind for kind in xids["classes"] if code in kind["codes"]), xids["unlisted"])
    severity = kind["severity"]
    if severity == FAILED and all("Nonfatal" in line for line in lines):
        severity = DEGRADED
    times = "once" if len(lines) == 1 else f"{len(lines)} times"
    return finding(f"xid-{code}", severity, f"Xid {code} {times}: {kind['meaning']}", lines[0], kind["action"], device)


def _switch_error(address: str, code: str, kind: str, line: str) -> Finding:
    severity = FAILED if kind == "fatal" else DEGRADED
    action = "Drain and reboot the node. If this returns, have the GPU baseboard serviced."
    return finding("nvswitch", severity, f"NVSwitch {kind} error {code}", line, action, pci_address(address))


def _written(line: str) -> float:
    """When a line of Fabric Manager's log was written. A line whose time can't be read counts as new."""
    try:
        return time.mktime(time.strptime(line[1:21], "%b %d %Y %H:%M:%S"))
    except (ValueError, OverflowError):
        return float("inf")
