"""A snapshot: all that was seen of the fleet, from which recipes and the report work offline."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig, plain
from .._base.task import Task
from .files import load, stamped, user_path

_PLACE = {"cluster": "accel_cluster", "node_name": "accel_node_name"}
_HEALTH = ("findings", "counts", "devices", "ports", "driver", "pending", "versions")


def take(task: Task) -> dict[str, Any]:
    """Collect what the survey's plays registered. Hosts that --limit left out have nothing, and stay out.

    Results are read raw: they hold no template, and looking for one would take most of a large fleet's time.
    """
    hosts, clusters = {}, {}
    for name in task.group("accel_nodes"):
        raw = task.raw_variables_of(name)
        if result := raw.get("__accel_health"):
            place = {key: task.variables_of(name)[set_by] if set_by in raw else None for key, set_by in _PLACE.items()}
            hosts[name] = {**place, **_host(result)}
    for name in task.group("accel_clusters"):
        raw = task.raw_variables_of(name)
        if result := raw.get("__accel_cluster_health"):
            clusters[name] = _cluster(result, raw)
    return stamped("snapshot", plain({"hosts": hosts, "clusters": clusters}))


def read(path: Any) -> dict[str, Any]:
    """Load and check a snapshot. `path` is the file, or the report's folder."""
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
