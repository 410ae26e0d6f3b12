"""Judge the output of `nvidia-smi nvlink -s`."""

from __future__ import annotations

import re
from typing import Any, Container

from .._host import Output
from .findings import DEGRADED, Finding, finding, unanswered, unreadable

_COMMAND = "nvidia-smi nvlink -s"
_GPU = re.compile(r"GPU ([0-9]{1,3}): .*\(UUID: .*\)")
_LINK = re.compile(r"Link ([0-9]{1,3}): (?:[0-9.]+ GB/s|(<inactive>))")
_ALL_INACTIVE = re.compile(r"links are inactive", re.IGNORECASE)


def nvlink_findings(
    output: Output, devices: list[dict[str, Any]], expected: int | None, exempt: Container[str] = ()
) -> list[Finding]:
    """Findings on GPUs with too few active NVLinks.

    Each GPU should have `expected` active links or, where that is None, as many as its best neighbour.

    Those at the addresses in `exempt` need none.
    """
    if not output.ok:
        return [unanswered(_COMMAND, output)]
    links: dict[int, dict[str, bool]] = {}
    current = None
    for line in filter(None, map(str.strip, output.out.splitlines())):
        if match := _GPU.fullmatch(line):
            current = links.setdefault(int(match[1]), {})
        elif (match := _LINK.fullmatch(line)) and current is not None:
            current[match[1]] = not match[2]
        elif not _ALL_INACTIVE.search(line):
            return [unreadable(_COMMAND, line)]
    # MIG turns a GPU's links off.
    judged = [
        index for index, device in enumerate(devices) if not device.get("mig") and device["address"] not in exempt
    ]
    listed = {len(links.get(index, ())) for index in judged}
    cut_short = any(index not in links for index in judged) or (
        len(listed) > 1 and not _ALL_INACTIVE.search(output.out)
    )
    # A guest with a GPU or two of a board may have no link at all.
    linked = len(judged) >= 4
    if cut_short and (links or expected or linked):
        return [unreadable(_COMMAND, f"Some GPUs or links are not listed. It ends: {output.out[-200:]}")]
    active = {index: sum(links.get(index, {}).values()) for index in judged}
    wanted = max([int(linked), *active.values()]) if expected is None else expected
    return [
        finding(
            "nvlink",
            DEGRADED,
            f"{count} of {wanted} NVLinks are active",
            f"GPU {index}, inactive links: {', '.join(n for n, up in links[index].items() if not up) or 'all'}",
            "Drain and reboot the node. If links stay down, have the GPU baseboard serviced. "
            "Where they are unused by design, set nvlinks in accel_health_expect.",
            devices[index]["address"],
        )
        for index, count in active.items()
        if count < wanted
    ]
