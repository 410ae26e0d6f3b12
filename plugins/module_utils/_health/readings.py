"""The shape that every vendor's check returns."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Callable, List, Optional

from .._host import Host, Output
from .findings import Finding


@dataclass
class Readings:
    """What one vendor's tools say of its devices.

    `count` is how many devices the driver answers for, or None where it could not be asked.
    """

    findings: list[Finding] = field(default_factory=list)
    devices: list[dict[str, Any]] = field(default_factory=list)
    count: int | None = None
    driver: str | None = None


# Runs a program under the check's time limit. It answers None where the program is not installed.
Ask = Callable[[List[str]], Optional[Output]]
# Judges a vendor's devices, given the PCI addresses that its driver is bound to.
Reader = Callable[[Host, List[str], Ask], Readings]


def pci_address(text: str) -> str:
    """Sysfs's spelling of 00000000:8F:00.0 or 0000:19:00. Anything else is returned as it is."""
    match = re.fullmatch(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2})(\.[0-7])?", text.strip().lower())
    return f"{int(match[1], 16):04x}:{match[2]}{match[3] or '.0'}" if match else text.strip()


def leading_number(text: str | None) -> float | None:
    """The number at the start of a reading, such as 33 for "33 C"."""
    match = re.match(r"\s*(-?[0-9]{1,12}(?:\.[0-9]+)?)(?:\s|$)", text or "")
    return float(match[1]) if match else None
