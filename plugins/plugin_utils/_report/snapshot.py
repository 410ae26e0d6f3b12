"""A snapshot: all that was seen of the fleet, from which recipes and the report work offline."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._kube.objects import dig, plain
from .files import load, stamped, user_path

_HEALTH = ("findings", "counts", "devices", "ports", "driver", "pending", "versions")


def take(task_vars: Mapping[str, Any]) -> dict[str, Any]:
    """Collect what the survey's plays registered. Hosts that --limit left out have nothing, and stay out."""
    hosts, clusters = {}, {}
    for name in task_vars["groups"].get("accel_nodes", []):
        variables = task_vars["hostvars"][name]
        if result := variables.get("__accel_health"):
            hosts[name] = {
                "cluster": variables.get("accel_cluster"),
                "node_name": variables.get("accel_node_name"),
                **_host(result),
            }
    for name in task_vars["groups"].get("accel_clusters", []):
        variables = task_vars["hostvars"][name]
        if result := variables.get("__accel_cluster_health"):
            clusters[name] = _cluster(result, variables)
    return stamped("snapshot", plain({"hosts": hosts, "clusters": clusters}))


def read(path: Any) -> dict[str, Any]:
    """`path` is the file, or the report's folder."""
    path = user_path(path)
    snapshot = load(os.path.join(path, "snapshot.json") if os.path.isdir(path) else path, "snapshot")
    for part in ("hosts", "clusters"):
        entries = snapshot.get(part)
        if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
            raise FleetError(f"The snapshot {path} has no sound '{part}'. The playbook report writes a new one.")
    return snapshot


def _host(result: Mapping[str, Any]) -> dict[str, Any]:
    if "findings" not in result:
        return {"unreachable": bool(result.get("unreachable")), "error": result.get("msg", "")}
    return {"facts": result["ansible_facts"]["accel"], "health": {key: result.get(key) for key in _HEALTH}}


def _cluster(result: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    if "nodes" not in result:
        return {"error": result.get("msg", "")}
    marks = dig(variables, "__accel_quarantine", "marks", default={})
    return {
        "nodes": [{**node, "quarantine": marks.get(node["name"], node["quarantine"])} for node in result["nodes"]],
        "validation": result["validation"],
        "sections": variables.get("__accel_report_sections"),
    }
