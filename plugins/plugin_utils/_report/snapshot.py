"""A snapshot: all that was seen of the fleet, from which recipes and the report work offline."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.ledger import Ledger
from .._base.nested import dig, plain
from .._base.task import Task
from .._config.clusters import ClusterVariables
from .._config.policy import Policy
from .._saved.files import acceptance_path, cabling_path, load, load_if_there, stamped, user_path, validation_path

_PLACE = {"cluster": ClusterVariables.cluster.name, "node_name": Policy.node_name.name}
_HEALTH = ("findings", "counts", "devices", "ports", "driver", "pending", "versions", "offers", "slurm", "repairs")


def remember_host(name: str, result: Mapping[str, Any]) -> None:
    """Keep a result of accel_health for the snapshot."""
    if "findings" in result:
        seen = {"facts": result["ansible_facts"]["accel"], "health": {key: result.get(key) for key in _HEALTH}}
    else:
        seen = {"unreachable": bool(result.get("unreachable")), "error": result.get("msg", "")}
    Ledger().write("health", name, plain(seen))
    if result.get("slurm"):
        Ledger().write("in_slurm", name, name)


def remember_cluster(name: str, result: Mapping[str, Any]) -> None:
    """Keep a result of accel_cluster_health for the snapshot."""
    if "nodes" in result:
        seen = {"nodes": result["nodes"], "validation": result["validation"]}
    else:
        seen = {"error": result.get("msg", "")}
    ledger = Ledger()
    ledger.write("cluster_health", name, plain(seen))
    # These Nodes already show what an earlier survey of this run did to them.
    ledger.write("quarantine", name, None)


def take(task: Task, folder: str | None = None) -> dict[str, Any]:
    """Collect what the survey has left in the ledger. Hosts that --limit left out have nothing, and stay out.

    With the report's `folder`, it also has what earlier runs saved there of the hosts' tests, cables and sheets.
    """
    ledger, asked = Ledger(), set(task.play_hosts)
    hosts = {name: ledger.read("health", name) for name in task.group("accel_nodes")}
    paths = {
        "validation": validation_path(folder, None),
        "cabling": cabling_path(folder),
        "acceptance": acceptance_path(folder),
    }
    saved = {kind: load_if_there(path, kind) for kind, path in paths.items() if folder}
    # A faulty cable stays on its host until the cables are checked again.
    of_cables = defaultdict(list)
    for item in dig(saved, "cabling", "findings", default=[]):
        of_cables[item["host"]].append(item)
    for name, seen in hosts.items():
        found = ledger.read("accept_findings", name) if seen else []
        if found := of_cables[name] if found is None else found:
            seen["acceptance"] = found
    clusters = {name: _cluster(ledger, name) for name in task.group("accel_clusters")}
    errors = (ledger.read("survey_error", name) for name in asked)
    if not any([*hosts.values(), *clusters.values()]) and not any(errors):
        asked = set()  # There was no survey.
    return stamped(
        "snapshot",
        {
            **{kind: content for kind, content in saved.items() if content},
            "hosts": {
                name: {**_place(task, name), **(seen or {"unreachable": False, "error": ledger.why_unasked(name)})}
                for name, seen in hosts.items()
                if seen or name in asked
            },
            "clusters": {
                name: seen or {"error": ledger.why_unasked(name)}
                for name, seen in clusters.items()
                if seen or name in asked
            },
        },
    )


def read(path: Any) -> dict[str, Any]:
    """Load and check a snapshot. `path` is the file, or the report's folder."""
    path = user_path(path)
    snapshot = load(os.path.join(path, "snapshot.json") if os.path.isdir(path) else path, "snapshot")
    for part in ("hosts", "clusters"):
        entries = snapshot.get(part)
        if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
            raise FleetError(f"The snapshot {path} has no sound '{part}'. The playbook report writes a new one.")
    return snapshot


def _place(task: Task, host: str) -> dict[str, Any]:
    """The variables that tie a host to its Node. Few hosts have any, and templating is slow, so it looks first."""
    raw = task.raw_variables_of(host)
    return {key: plain(task.variables_of(host)[name]) if name in raw else None for key, name in _PLACE.items()}


def _cluster(ledger: Ledger, name: str) -> dict[str, Any] | None:
    seen: dict[str, Any] | None = ledger.read("cluster_health", name)
    if not seen or "nodes" not in seen:
        return seen
    marks = ledger.read("quarantine", name) or {}
    nodes = [{**node, "quarantine": marks.get(node["name"], node["quarantine"])} for node in seen["nodes"]]
    return {**seen, "nodes": nodes, "sections": ledger.read("report_sections", name)}
