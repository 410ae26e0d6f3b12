"""What an operator's run adds to its cluster's row in the closing table, and to a plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .._base.intents import of_cluster
from .._base.phrases import abridged
from .._disruption.forecast import disturbances
from .base import Operator
from .converge import OperatorRun


def for_plan(operator: Operator, run: OperatorRun, hide: Callable[[Any], Any]) -> dict[str, Any]:
    """The operator's part of a saved plan, from a dry run. `hide` takes the secrets out."""
    disturbed = disturbances(operator.site.gate, operator.name)
    changes = of_cluster(operator.name, hide(run.steps), hide(run.diffs), run.labels)
    restored = [each["name"] for each in changes if each["change"] == "restore"]
    edits = [f"Someone's edits are undone in {abridged(restored, 5, ', ')}"] if restored else []
    return {
        "changes": [*changes, *disturbed["changes"]],
        "work": disturbed["work"],
        "first": bool(run.steps) and operator.state != "absent" and not operator.installer.installed,
        "overrides": hide([*run.overrides, *edits]),
        **hide({key: [f"{operator.name}: {text}" for text in getattr(operator, key)] for key in ("notes", "pending")}),
    }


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
