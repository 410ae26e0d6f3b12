"""The pools' section of the fleet report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._kube.objects import Object

OUTAGE = "No pod or job can be made in a team's namespace, and no queue moves. Running pods stay."


def report_section(usage: Mapping[str, Any]) -> Object:
    """The report's section on pools, from what `read_usage` returns. It leaves out an empty table."""
    outage = usage["queue_outage"]
    tables = [
        (
            "Kueue is down",
            ["Cause", "Effect", "Remedy"],
            [[outage, OUTAGE, "Look at its pods, or run the playbook pools with accel_queues: true."]]
            if outage
            else [],
        ),
        (
            "Pools",
            ["Pool", "Resource", "Nodes", "Idle nodes", "In use", "Lent to borrowers"],
            [_pool_row(pool) for pool in usage["pools"]],
        ),
        (
            "Teams",
            ["Team", "Pool", "Resource", "Quota in use"],
            [
                [
                    team["name"],
                    quota["pool"] + (" (default)" if quota["pool"] == team["default_pool"] else ""),
                    quota["resource"],
                    {"used": quota["used"], "of": quota["limit"]},
                ]
                for team in usage["teams"]
                for quota in team["quotas"]
            ],
        ),
        (
            "Queues",
            ["Team", "Pool", "Resource", "Admitted", "Waiting", "State"],
            [
                [one[key] for key in ("team", "pool", "resource", "admitted", "waiting", "state")]
                for one in usage["queues"]
            ],
        ),
        (
            "Waiting or refused work",
            ["Team", "Work", "State", "Reason"],
            [[one["team"], f"{one['kind']} {one['name']}", one["state"], one["reason"]] for one in usage["waiting"]],
        ),
        (
            "Pods outside any team that hold a pool's GPUs",
            ["Namespace", "Pod", "Node", "Pool", "GPUs"],
            [[one[key] for key in ("namespace", "name", "node", "pool", "gpus")] for one in usage["outsiders"]],
        ),
    ]
    return {
        "title": "Pools and teams",
        "tables": [{"title": title, "columns": columns, "rows": rows} for title, columns, rows in tables if rows],
        "alert": "Kueue is down" if outage else None,
        "teams": _teams_by_pool(usage),
    }


def _pool_row(pool: Mapping[str, Any]) -> list[Any]:
    """A borrower has no nodes of its own, so it shows none: they would be counted twice."""
    resource = pool["resource"] or "not known yet"
    if pool["borrows"]:
        return [
            f"{pool['name']} (borrows {pool['borrows']})",
            resource,
            "none of its own",
            "",
            f"{pool['used']} borrowed",
            "",
        ]
    use = {"used": pool["used"] + pool["borrowed"], "of": pool["capacity"]}
    return [pool["name"], resource, pool["nodes"], pool["free_nodes"], use, pool["borrowed"]]


def _teams_by_pool(usage: Mapping[str, Any]) -> dict[str, list[str]]:
    """The teams that may use each pool's nodes, as its own or as a borrower's."""
    owners = {pool["name"]: pool["borrows"] or pool["name"] for pool in usage["pools"]}
    return {
        owner: [
            team["name"]
            for team in usage["teams"]
            if any(owners.get(quota["pool"]) == owner for quota in team["quotas"])
        ]
        for owner in dict.fromkeys(owners.values())
    }
