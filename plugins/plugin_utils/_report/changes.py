"""What has changed since the snapshot before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ...module_utils._health.findings import NOTE

Report = Mapping[str, Any]
_WORK = {True: "takes work", False: "takes no work", None: None}


def outline(report: Report) -> dict[str, Any]:
    """What the next snapshot keeps of this report, to be compared with."""
    nodes = [
        {"name": row["name"], "cluster": row["cluster"], "traits": _traits(row, report)} for row in report["nodes"]
    ]
    return {"taken": report["taken"], "nodes": nodes}


def since(before: Mapping[str, Any], report: Report) -> dict[str, Any]:
    """Each difference once, with the places of its nodes. A host that was not reached has no cluster to tell it by."""
    earlier: dict[str, list[Any]] = defaultdict(list)
    for each in before["nodes"]:
        earlier[each["name"]].append(each)
    groups: dict[tuple[str, Any, Any], list[int]] = defaultdict(list)
    for place, row in enumerate(report["nodes"]):
        alike = earlier[row["name"]]
        was = next((each for each in alike if row["cluster"] in (each["cluster"], None) or not each["cluster"]), None)
        if was is None:
            groups["node", None, "new"].append(place)
            continue
        alike.remove(was)
        for what, now in _traits(row, report).items():
            # A version that is not known now has not changed. Its state says why it is not known.
            if now is not None and (then := was["traits"].get(what)) not in (None, now):
                groups[what, then, now].append(place)
    changes = [{"what": what, "from": then, "to": now, "nodes": places} for (what, then, now), places in groups.items()]
    changes.sort(key=lambda each: (each["what"] != "state", str(each["what"])))
    gone = sorted(each["name"] for alike in earlier.values() for each in alike)
    return {"taken": before["taken"], "changes": changes, "gone": gone}


def _traits(row: Mapping[str, Any], report: Report) -> dict[str, str | None]:
    versions: dict[str, list[str]] = defaultdict(list)
    for each in (report["versions"][place] for place in row["versions"]):
        versions[each["title"]] += filter(None, [each["version"]])
    faults = sorted({each["check"] for each in row["findings"] if each["severity"] != NOTE})
    return {
        "state": row["state"],
        "faults": ", ".join(faults) or "none",
        "work": _WORK[row["takes_work"]],
        "hardware": row["hardware"] or None,
        "pool": row["pool"],
        **{title: ", ".join(sorted(found)) or None for title, found in versions.items()},
    }
