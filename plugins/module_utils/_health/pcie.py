"""Judge the PCIe links between the processor and each accelerator and rail.

Other links are left out: a sound server has many that run below their maximum by design.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

from .._facts.pci import DEVICES
from .._facts.shapes import Device
from .._host import Host
from .findings import DEGRADED, NOTE, Finding, finding
from .readings import leading_number

_RESEAT = "Power the node off, and reseat the card, its riser and its cables. If the link stays so, have them serviced."
# Firmware and drivers probe for registers that a device lacks, which counts as these two.
_HARMLESS = re.compile(r"UnsupReq|Unsupported Request|NonFatalErr|Advisory Non-Fatal|TOTAL_")
# What is judged of a link: its sysfs name, its unit in a sentence, and its word.
_WIDTH, _SPEED = ("width", "x{:g}", "narrow"), ("speed", "{:g} GT/s", "slow")


@dataclass(frozen=True)
class _Link:
    """One link's width or speed. `most` is what both ends can do, and `upper` is None where a guest sees no bridge."""

    device: str
    lower: str
    upper: str | None
    now: float
    most: float


def link_findings(
    host: Host, accelerators: Sequence[Device], nics: Sequence[Device], readings: Sequence[dict[str, Any]]
) -> list[Finding]:
    """Findings on narrow and slow links. `readings` are the vendor's, which sees the real link from a guest too.

    An idle GPU slows its link to save power, so speed counts only on the way to a NIC.
    """
    widths = {reading["address"]: reading for reading in readings if reading.get("link_width")}
    known = {device["address"] for device in accelerators}
    unlisted: list[Device] = [{"address": at, "model": each["name"]} for at, each in widths.items() if at not in known]
    return [
        *_judge(_links(host, [*accelerators, *unlisted, *nics], "width", widths), *_WIDTH),
        *_judge(_links(host, nics, "speed", {}), *_SPEED),
    ]


def error_counts(host: Host, devices: Sequence[Device]) -> dict[str, dict[str, int]]:
    """The errors that AER has counted on each device's path, by device. A shared bridge counts for the first."""
    counts: dict[str, dict[str, int]] = {}
    seen: set[str] = set()
    for device in devices:
        for address in (at for at in [device["address"], *device.get("bridges", [])] if at not in seen):
            seen.add(address)
            for kind in ("correctable", "nonfatal", "fatal"):
                rows = re.findall(r"(?m)^(.+) ([0-9]{1,20})$", host.value(f"{DEVICES}/{address}/aer_dev_{kind}"))
                if rows:
                    total = sum(int(count) for name, count in rows if not _HARMLESS.match(name))
                    counts.setdefault(device["address"], {})[f"aer_dev_{kind} of {address}"] = total
    return counts


def _links(
    host: Host, devices: Sequence[Device], what: str, readings: dict[str, dict[str, Any]]
) -> dict[tuple[str, str, int], list[_Link]]:
    """The links, in sets that should be alike: those at one height above devices of one model."""
    alike: dict[tuple[str, str, int], list[_Link]] = defaultdict(list)
    seen: set[str] = set()
    for device in (each for each in devices if not each.get("virtual_function") and not each.get("vgpu")):
        # A switch's own two ports are joined by no link, so every second step of the path is one.
        path = [device["address"], *reversed(device.get("bridges", []))]
        for height in range(0, max(len(path) - 1, 1), 2):
            lower, upper = path[height], path[height + 1] if height + 1 < len(path) else None
            told = readings.get(lower, {})
            now = _least(_number(host, lower, f"current_link_{what}"), told.get("link_width"))
            own = _number(host, lower, f"max_link_{what}") or told.get("max_link_width")
            slot = _number(host, upper, f"max_link_{what}") if upper else None
            if now and own and lower not in seen:
                seen.add(lower)
                link = _Link(device["address"], lower, upper if slot else None, now, min(own, slot or own))
                alike[device.get("pci_id", ""), device.get("model", ""), height].append(link)
    return alike


def _judge(sets: dict[tuple[str, str, int], list[_Link]], what: str, unit: str, word: str) -> Iterator[Finding]:
    for links in sets.values():
        best = max(link.now for link in links)
        for link in (each for each in links if each.now < each.most):
            now, most = unit.format(link.now), unit.format(link.most)
            where = f"between {link.upper} and {link.lower}" if link.upper else f"of {link.lower}"
            evidence = f"The link {where} runs at {now} of {most}"
            summary = f"A PCIe link is {word}: {now} of {most}"
            if link.now < best:
                evidence += f", and links like it at {unit.format(best)}"
            elif not link.upper:
                continue
            elif len(links) > 1 and link.now * 4 > link.most:
                action = "None, if the slots are wired so."
                yield finding(f"pcie-{what}", NOTE, summary, f"{evidence}, as all like it do", action, link.device)
                continue
            yield finding(f"pcie-{what}", DEGRADED, summary, evidence, _RESEAT, link.device)


def _number(host: Host, address: str, name: str) -> float | None:
    """A link's width or speed from sysfs.

    None where the kernel does not know: it then shows "Unknown", 0 or all bits set.
    """
    value = leading_number(host.value(f"{DEVICES}/{address}/{name}"))
    return None if value in (0, 63, 255) else value


def _least(*values: float | None) -> float | None:
    return min(filter(None, values), default=None)
