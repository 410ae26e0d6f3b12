"""What follows from the result of a validation: what is saved of it, what is wrong, and its summary."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from .._base.phrases import abridged
from .campaign import TEST_OF

# These are never run unasked, so a run of them that tested nothing must say so.
_ON_REQUEST = {"diag", "nic", "soak"}


def still_valid(result: dict[str, Any], uids: set[str]) -> dict[str, Any] | None:
    """The part of a saved result that still holds.

    A saved result says nothing of a Node, or a cluster, that has since been made anew under the same name.
    """
    nodes = {
        name: node if node["uid"] in uids else {"skipped": "replaced or removed since", "findings": []}
        for name, node in result["nodes"].items()
    }
    return {**result, "nodes": nodes} if any("uid" in node for node in nodes.values()) else None


def with_earlier(result: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """A new result, merged with the saved one.

    A node keeps each finding until the test that made it runs there again.
    """
    nodes = dict(result["nodes"])
    for name, before in earlier["nodes"].items():
        now = nodes.get(name, {"skipped": ""})
        if "skipped" in now:
            nodes |= {name: before} if before["findings"] else {}
        elif now.get("uid") == before.get("uid"):
            kept = [item for item in before["findings"] if TEST_OF.get(item["check"]) not in now["ran"]]
            peers = {test: speed for test, speed in before.get("peers", {}).items() if test not in now["ran"]}
            nodes[name] = {**now, "findings": [*now["findings"], *kept], "peers": peers | now["peers"]}
    return {**result, "nodes": nodes}


def peers_of(earlier: Mapping[str, Any], name: str, uid: str) -> dict[str, float]:
    """By test, the bandwidth that this very machine fell short of."""
    node = earlier["nodes"].get(name, {})
    return dict(node.get("peers", {})) if node.get("uid") == uid else {}


def problems(result: Mapping[str, Any], otherwise: str = "none has an accelerator") -> list[str]:
    """The findings, and a line if nothing was tested. `otherwise` is why, where no node tells."""
    owners = [*result["nodes"].items(), *((group["name"], group) for group in result["groups"])]
    found = [f"{name}: {item['summary']} ({item['evidence']})" for name, each in owners for item in each["findings"]]
    nodes = result["nodes"].values()
    ran = {test for node in nodes for test in node.get("ran", ())}
    untested = {test: why for node in nodes for test, why in node.get("untested", {}).items()}
    if not ran or (ran == {"smoke"} and not found and untested.keys() & _ON_REQUEST):
        reasons = sorted({node["skipped"] for node in nodes if "skipped" in node} | set(untested.values()))
        found.append(f"No node could be tested: {'; '.join(reasons or [otherwise])}")
    return found


def summary(result: Mapping[str, Any]) -> list[str]:
    """A few lines for the terminal."""
    lines = []
    for group in result["groups"]:
        unit = "GB/s (simulated)" if group["simulated"] else "GB/s"
        nodes = [result["nodes"][name] for name in group["nodes"]]
        smoked = [node["smoke"] for node in nodes if node["smoke"]]
        lines.append(f"{group['name']}: {smoked.count('passed')} of {len(nodes)} pass the smoke test")
        for test in ("diag", "nic", "soak"):
            if took := [node for node in nodes if test in node["ran"]]:
                clear = sum(all(TEST_OF[item["check"]] != test for item in node["findings"]) for node in took)
                lines.append(f"  {test}: nothing found on {clear} of {len(took)}")
        gaps = Counter(gap for node in nodes for gap in node["untested"].items())
        gaps.update(("part of diag", "DCGM skipped it") for node in nodes if _has_skips(node))
        lines += [f"  {test} untested on {count}: {why}" for (test, why), count in gaps.items()]
        if speeds := [node["busbw"] for node in nodes if node["busbw"] is not None]:
            floor = f", floor {group['floors']['node']:g}" if group["floors"]["node"] else ""
            lines.append(f"  within a node: {min(speeds):.1f} to {max(speeds):.1f} {unit}{floor}")
        for step in group["scale"]:
            tcp = f"; over TCP {step['tcp']:.1f} {unit}" if step["tcp"] else ""
            lines.append(
                f"  {step['nodes']} nodes over {group['network']}: {step['busbw']:.1f} {unit}, "
                f"efficiency {step['efficiency'] or 0:.0%}{tcp}"
            )
    skipped = defaultdict(list)
    for name, node in result["nodes"].items():
        skipped[node.get("skipped")].append(name)
    return lines + [f"not tested, {why} ({abridged(names, 3, ', ')})" for why, names in skipped.items() if why]


def _has_skips(node: Mapping[str, Any]) -> bool:
    return any(test["status"] == "untested" for test in node.get("diag", ()))
