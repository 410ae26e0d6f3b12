"""A cluster's row in the closing table, built up operator by operator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .base import Operator
from .converge import OperatorRun


def summarised(earlier: Mapping[str, Any], operator: Operator, run: OperatorRun) -> dict[str, Any]:
    """The fact fleet_cluster, with this operator's outcome added."""
    site, present = operator.site, operator.state != "absent"
    pending = list(operator.pending)
    if site.cluster.check_mode and run.steps:
        pending.insert(0, f"{len(run.steps)} change{'' if len(run.steps) == 1 else 's'} to make")
    elif run.steps and present and not operator.wait:
        pending.insert(0, f"not verified, since {operator.name}_wait is false")
    outcome = {"version": run.version, "driver": operator.driver() if present else None, "pending": pending}
    operators = {**earlier.get("operators", {}), operator.name: outcome}
    reasons = [f"{name}: {'; '.join(item['pending'])}" for name, item in operators.items() if item["pending"]]
    status = {
        "state": "pending" if reasons else "verified",
        "hardware": site.survey.hardware,
        "driver": ", ".join(item["driver"] for item in operators.values() if item["driver"]),
        "reason": ". ".join(reasons),
    }
    claim = {"nfd": operator.name} if present and operator.carries_nfd else {}
    return {**earlier, **claim, "operators": operators, "status": status}
