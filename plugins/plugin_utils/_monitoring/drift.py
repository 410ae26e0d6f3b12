"""Find where a host has drifted from its recipe, from the plan of accel_apply in check mode."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._health.findings import DEGRADED, HEALTHY, UNKNOWN, Finding, finding, status_of
from .._base.task import Task


def read_drift(task: Task, root: str | None, found: Sequence[Finding], offers: bool = False) -> dict[str, Any]:
    # The plan asks the vendor's tool too, and would hang with it.
    if any(item["summary"].endswith(" hangs") for item in found):
        return {"findings": []}
    plan = task.run_other("accel.fleet.accel_apply", {"root": root, "offers": offers}, check_mode=True)
    return judge(plan, explained=status_of(found) != HEALTHY)


def judge(result: Mapping[str, Any], explained: bool = False) -> dict[str, Any]:
    """Turn the result of accel_apply into findings.

    `explained` says that the host has a fault already, which verification would only repeat.
    """
    if result.get("failed"):
        summary, action = "The host's recipe could not be planned", "Mend that, and check again."
        return {"findings": [finding("drift", UNKNOWN, summary, result.get("msg", ""), action)]}
    changes = [step for step in result["plan"] if step["component"] != "state"]
    steps = {f"{step['component']}: {step['name']}: {step['change']}": step for step in changes}
    findings = []
    if tuning := [text for text, step in steps.items() if step["component"] == "tuning"]:
        action = "Run the playbook nodes. If this returns, find what else sets these values."
        findings.append(finding("drift", DEGRADED, "The tuning is not in force", "; ".join(tuning), action))
    if rails := [text for text, step in steps.items() if step["component"] == "rails"]:
        action = "Run the playbook nodes. If this returns, find what else sets these links up."
        findings.append(finding("drift", DEGRADED, "The rails are not as declared", "; ".join(rails), action))
    if settings := [text for text, step in steps.items() if step["component"] == "gpu"]:
        action = "Run the playbook nodes. If this returns, read `journalctl -u accel-fleet-gpu`."
        findings.append(finding("drift", DEGRADED, "The GPUs' settings are not in force", "; ".join(settings), action))
    if result["problems"] and not explained:
        action = "Mend what the evidence names, then run the playbook nodes."
        findings.append(
            finding("drift", DEGRADED, "The host fails verification", "; ".join(result["problems"]), action)
        )
    offers = {"offers": result["offers"]} if "offers" in result else {}
    return {"findings": findings, "pending": [*steps, *result["pending"]], "versions": result["versions"], **offers}
