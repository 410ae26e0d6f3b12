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
            [
                [
                    pool["name"] + (f" (borrows {pool['borrows']})" if pool["borrows"] else ""),
                    pool["resource"] or "not known yet",
                    pool["nodes"],
                    pool["free_nodes"],
                    {"used": pool["used"], "of": pool["capacity"]},
                    pool["borrowed"],
                ]
                for pool in usage["pools"]
            ],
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
    }
