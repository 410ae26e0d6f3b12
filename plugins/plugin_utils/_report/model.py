"""Turn a snapshot into the report's data, which the JSON and the page share."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Final

from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.shapes import Facts
from .._advisories.advisories import Advisories
from .._diagnosis.fleet import MachineHealth, machines
from .._saved.files import FORMAT
from . import changes, repairs, todo, versions
from .headline import headline

STATES = ("failed", "unreachable", "unknown", "degraded", "healthy")
_MOST_LINES = 10
_DEVICE: Final = ("address", "model", "numa", "bridges")


def build(
    snapshot: Mapping[str, Any], advisories: Advisories | None = None, inventory: Sequence[str] = ()
) -> dict[str, Any]:
    """Build the report from a snapshot. `inventory` has the sources that its commands name.

    Machines with the same hardware layout share one entry of `layouts`, which keeps a large fleet's report small.
    """
    layouts: dict[str, int] = {}
    rows, peers = [], defaultdict(list)
    advisories, seen, teams = advisories or Advisories(), machines(snapshot), _teams(snapshot)
    table, places = versions.table(seen, advisories)
    for machine, own in zip(seen, places, strict=True):
        row = {**_row(machine), "repairs": repairs.of_machine(machine, snapshot["taken"]), "versions": own}
        row["teams"] = teams.get((row["cluster"], row["pool"]), [])
        if layout := _layout(machine.host.get("facts")):
            row["layout"] = layouts.setdefault(json.dumps(layout), len(layouts))
        rows.append(row)
        if row["model"]:
            peers[row["cluster"], row["model"], row["product"], machine.checked_over_ssh].append(
                (row, _traits(machine))
            )
    for group in peers.values():
        _compare(group)
    rows.sort(key=lambda row: (STATES.index(row["state"]), not row["differences"], not row["pending"], row["name"]))
    states = Counter(row["state"] for row in rows)
    report = {
        "kind": "accel.fleet/report",
        "format": FORMAT,
        "taken": snapshot["taken"],
        "summary": {state: states[state] for state in STATES},
        "nodes": rows,
        "todo": todo.entries(rows, table, inventory),
        "versions": table,
        "advisories": advisories.date,
        "repeat_offenders": repairs.repeat_offenders(rows),
        "layouts": [json.loads(layout) for layout in layouts],
        "validation": snapshot.get("validation"),
        "acceptance": snapshot.get("acceptance"),
        "fabric": _fabric(snapshot["cabling"]) if "cabling" in snapshot else None,
        "clusters": [
            {
                "name": name,
                "error": cluster.get("error"),
                "validation": cluster.get("validation"),
                "sections": cluster.get("sections") or [],
            }
            for name, cluster in snapshot["clusters"].items()
        ],
    }
    since = changes.since(snapshot["before"], report) if "before" in snapshot else None
    return {**report, "headline": headline(report), "since": since}


def headlines(report: Mapping[str, Any]) -> list[str]:
    """The worst nodes with their worst finding, and the count in each state."""
    unhealthy = [row for row in report["nodes"] if row["state"] != "healthy"][:_MOST_LINES]
    lines = [f"{row['name']}: {row['state']}: {row['findings'][0]['summary']}" for row in unhealthy]
    lines += [f"{each['name']}: not read: {each['error']}" for each in report["clusters"] if each["error"] is not None]
    counts = ", ".join(f"{count} {state}" for state, count in report["summary"].items() if count)
    flawed = [each for each in report["todo"] if each["check"] == "version"][:_MOST_LINES]
    lines += [f"Note: {each['fault']}, on {len(each['nodes'])} of the nodes" for each in flawed]
    return [*lines, report["headline"], f"Nodes: {counts or 'none seen'}"]


def _teams(snapshot: Mapping[str, Any]) -> dict[tuple[str, str], list[str]]:
    """The teams that may use the nodes of each cluster's pools."""
    return {
        (name, pool): teams
        for name, cluster in snapshot["clusters"].items()
        for section in cluster.get("sections") or []
        for pool, teams in section.get("teams", {}).items()
    }


def _fabric(cabling: Mapping[str, Any]) -> dict[str, Any]:
    """The cabling as the page draws it. A cable is its port, its rail, its leaf and the leaf's port."""
    cables = defaultdict(list)
    for cable in cabling["cables"]:
        cables[cable["host"]].append([cable["port"], cable["rail"], cable.get("switch_name"), cable.get("switch_port")])
    groups = [
        {**group, "hosts": [{"name": host, "cables": cables[host]} for host in group["hosts"]]}
        for group in cabling["groups"]
    ]
    unknown = [{"name": host, "why": why} for host, why in cabling["unknown"].items()]
    return {"taken": cabling["taken"], "groups": groups, "findings": cabling["findings"], "unknown": unknown}


def _row(machine: MachineHealth) -> dict[str, Any]:
    facts: Facts = machine.host.get("facts") or Facts()
    health, node = machine.host.get("health") or {}, machine.node
    own = own_devices(facts)["accelerators"]
    counts = dict(health.get("counts") or {})
    if node.get("vendor"):
        counts["allocatable"] = node["allocatable"]
        if not counts.get("expected") and not node["divided"]:
            counts["expected"] = node["expected"] or None
    model = None
    if own:
        model = own[0]["model"]
    elif node.get("vendor"):
        model = node.get("model")
    number = counts.get("bus") or counts.get("expected")
    hardware = Counter(device["model"] for device in own) or ({model: number} if model else {})
    return {
        "name": machine.name,
        "cluster": machine.cluster,
        "node": node.get("name"),
        "in_inventory": bool(machine.host),
        "state": machine.state,
        "source": [name for name, used in (("ssh", machine.checked_over_ssh), ("cluster", node)) if used],
        "hardware": ", ".join(_hardware(name, count, node.get("vendor")) for name, count in hardware.items()),
        "model": model,
        "product": facts.get("instance_type") or facts.get("product") or node.get("instance_type") or "",
        "os": facts["os"]["name"] if facts else node.get("os"),
        "kernel": facts.get("kernel") or node.get("kernel"),
        "driver": health.get("driver") or node.get("driver"),
        "pool": node.get("pool"),
        "cordoned": node.get("cordoned", False),
        "quarantine": node.get("quarantine"),
        "slurm": ", ".join(f"{each['name']}: {each['state']}" for each in machine.slurm.get("nodes", []))
        or machine.slurm.get("error"),
        **_service(machine),
        "counts": counts,
        "findings": machine.findings,
        "differences": [],
        "pending": health.get("pending") or [],
        "temperatures": {device["address"]: device["temperature"] for device in health.get("devices") or []},
        "ports": [{key: port[key] for key in ("name", "address", "state", "rate_gbps")} for port in _ports(machine)],
        "validation": {key: value for key, value in machine.validation.items() if key != "findings"} or None,
        "layout": None,
    }


def _service(machine: MachineHealth) -> dict[str, Any]:
    """Whether work can land on it, which is None where no scheduler has told; and what keeps work off."""
    node, in_slurm = machine.node, machine.slurm.get("nodes", [])
    closed = {
        "quarantined": node.get("quarantine") is not None,
        "cordoned": node.get("cordoned"),
        "not ready": node.get("ready") is False,
    }
    out = [word for word, holds in closed.items() if holds]
    open_to = [not out] if node else []
    for each in in_slurm:
        silent = each["state"].endswith("*")
        open_to.append(not (each["out"] or silent or each.get("closed")))
        if not open_to[-1]:
            reason = (each.get("closed") or "not responding") if each["reason"] == "none" else each["reason"]
            out.append(f"{each['state'].rstrip('*')} in Slurm: {reason}")
    return {"takes_work": any(open_to) if open_to else None, "out": out}


def _hardware(model: str, count: int | None, vendor: str | None) -> str:
    name = f"{vendor or 'unknown'} accelerator" if model == "unknown" else model.upper().replace("GAUDI", "Gaudi")
    return f"{count} x {name}" if count else name


def _ports(machine: MachineHealth) -> list[dict[str, Any]]:
    return (machine.host.get("health") or {}).get("ports") or []


def _layout(facts: Facts | None) -> dict[str, Any] | None:
    own = own_devices(facts or {})
    if not own["accelerators"]:
        return None
    parts = {part: [{key: device[key] for key in _DEVICE} for device in own[part]] for part in ("accelerators", "nics")}
    return {**parts, "nvswitches": own["nvswitches"]}


def _traits(machine: MachineHealth) -> dict[str, Any]:
    """The values that machines of one kind should have in common. None means unknown, and is not compared."""
    if not machine.checked_over_ssh:
        node = machine.node
        count = None if node["divided"] else node["expected"]
        return {"driver": node["driver"], "kernel": node["kernel"], "OS": node["os"], "accelerators": count}
    facts, health = machine.host["facts"], machine.host["health"]
    rates = Counter(port["rate_gbps"] or 0 for port in _ports(machine) if port["state"] == "active")
    versions = health.get("versions") or {}
    return {
        "driver": health["driver"],
        "RDMA stack": versions.get("rdma"),
        "container toolkit": versions.get("toolkit"),
        "firmware": ", ".join(sorted({each["firmware"] for each in health["devices"] if each.get("firmware")})) or None,
        "kernel": facts["kernel"],
        "OS": facts["os"]["name"],
        "accelerators": len(own_devices(facts)["accelerators"]),
        "active RDMA ports": ", ".join(f"{n} at {rate:g} Gb/s" for rate, n in sorted(rates.items())) or "none",
        "ACS": facts["acs"]["state"],
    }


def _compare(group: list[tuple[dict[str, Any], dict[str, Any]]]) -> None:
    """Add to each row the traits in which it differs from its peers.

    A value is usual where more than half of the peers have it.
    """
    for trait in group[0][1]:
        known = [(row, traits[trait]) for row, traits in group if traits[trait] is not None]
        if not known:
            continue
        usual, count = Counter(value for _unused, value in known).most_common(1)[0]
        if count * 2 <= len(known):
            continue
        for row, value in known:
            if value != usual:
                row["differences"].append({"what": trait, "value": value, "usual": usual, "peers": count})
