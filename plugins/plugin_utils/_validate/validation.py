"""Validate one cluster."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import suggestion
from .._kube.client import Cluster
from .._kube.devices import gpu_users
from .._kube.surroundings import Surroundings
from .campaign import Campaign
from .groups import NodeGroup, sort_nodes
from .runner import Runner


def select(cluster: Cluster, options: Mapping[str, Any]) -> tuple[list[NodeGroup], dict[str, str], dict[str, str]]:
    """The groups to test, why each other node is left alone, and every Node's uid."""
    nodes = {node["metadata"]["name"]: node for node in cluster.each("v1", "Node", labels=options["selector"])}
    if options["selector"] and not nodes:
        raise FleetError(f"accel_validate_selector '{options['selector']}' matches no Node. Check the labels.")
    for name in options["nodes"]:
        if name not in nodes:
            raise FleetError(f"accel_validate_nodes names {name}, which is not a Node here.{suggestion(name, nodes)}")
    chosen = [nodes[name] for name in dict.fromkeys(options["nodes"] or nodes)]
    groups, skipped = sort_nodes(chosen, set(gpu_users(cluster)), Surroundings.read(cluster))
    return groups, skipped, {name: node["metadata"]["uid"] for name, node in nodes.items()}


def validate(cluster: Cluster, options: Mapping[str, Any], progress: Callable[[str], None]) -> dict[str, Any]:
    groups, skipped, uids = select(cluster, options)
    nodes: dict[str, Any] = {name: {"skipped": reason, "findings": []} for name, reason in skipped.items()}
    results = []
    if groups:
        # Where NVIDIA's runtime is not the default, as on k3s, a pod has to name it.
        runtime_class = "nvidia" if cluster.get("node.k8s.io/v1", "RuntimeClass", "nvidia") else None
        options = {**options, "runtime_class": runtime_class}
        with Runner(cluster, options, progress) as runner:
            for group in groups:
                campaign = Campaign(group, runner, options)
                campaign.carry_out()
                nodes |= campaign.nodes
                results.append(campaign.result)
    return {"groups": results, "nodes": {name: {**node, "uid": uids[name]} for name, node in nodes.items()}}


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
    trials = (trial for group in result["groups"] for each in group["rounds"] for trial in each)
    paired = {name for trial in trials for name in trial["nodes"]}
    for name, before in earlier["nodes"].items():
        now = nodes.get(name, {"skipped": ""})
        if "skipped" in now:
            nodes |= {name: before} if before["findings"] else {}
        elif now.get("uid") == before.get("uid"):
            within = now["busbw"] is not None or any(item["check"] == "collective" for item in now["findings"])
            # The smoke test always runs.
            repeated = {"collective": within, "bandwidth": within, "slow-node": name in paired}
            kept = [item for item in before["findings"] if not repeated.get(item["check"], True)]
            nodes[name] = {**now, "findings": [*now["findings"], *kept]}
    return {**result, "nodes": nodes}


def problems(result: Mapping[str, Any]) -> list[str]:
    owners = [*result["nodes"].items(), *((group["name"], group) for group in result["groups"])]
    found = [f"{name}: {item['summary']} ({item['evidence']})" for name, each in owners for item in each["findings"]]
    if not result["groups"]:
        reasons = sorted({node["skipped"] for node in result["nodes"].values()}) or ["none has an accelerator"]
        found.append(f"No node could be tested: {'; '.join(reasons)}")
    return found


def summary(result: Mapping[str, Any]) -> list[str]:
    """A few lines for the terminal."""
    lines = []
    for group in result["groups"]:
        unit = "GB/s (simulated)" if group["simulated"] else "GB/s"
        nodes = [result["nodes"][name] for name in group["nodes"]]
        lines.append(
            f"{group['name']}: {sum(n['smoke'] == 'passed' for n in nodes)} of {len(nodes)} pass the smoke test"
        )
        if speeds := [node["busbw"] for node in nodes if node["busbw"] is not None]:
            floor = f", floor {group['floors']['node']:g}" if group["floors"]["node"] else ""
            lines.append(f"  within a node: {min(speeds):.1f} to {max(speeds):.1f} {unit}{floor}")
        for step in group["scale"]:
            tcp = f"; over TCP {step['tcp']:.1f} {unit}" if step["tcp"] else ""
            lines.append(
                f"  {step['nodes']} nodes over {group['network']}: {step['busbw']:.1f} {unit}, "
                f"efficiency {step['efficiency'] or 0:.0%}{tcp}"
            )
    skipped = [node["skipped"] for node in result["nodes"].values() if "skipped" in node]
    return lines + [f"not tested, {reason}: {skipped.count(reason)}" for reason in sorted(set(skipped))]
