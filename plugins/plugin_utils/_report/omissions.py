"""Say what a run was asked to do and did not, since only a cluster's tasks can quarantine, or test a Node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._health.findings import FAILED
from .._base.nested import dig
from .._base.phrases import abridged

_NO_CLUSTER = "no cluster is in this run. Put the nodes' cluster in accel_clusters, and name it in --limit too"


def of_quarantine(report: Mapping[str, Any], surveyed: bool) -> list[str]:
    """What quarantine has left undone. A cluster's own task reports the cap, and clusters that are out of reach."""
    if not surveyed:
        return ["no taint was changed, since quarantine needs a survey. Run without accel_snapshot"]
    if not report["clusters"] and not any(row["slurm"] for row in report["nodes"]):
        return [f"no taint was changed, since {_NO_CLUSTER}"]
    failed = [row for row in report["nodes"] if row["state"] == FAILED]
    causes = {
        "since no Node that this run read is theirs": [row for row in failed if not row["node"] and not row["slurm"]],
        "because of accel_quarantine_max, --check, or a failure above. Slurm still gives them jobs": [
            row for row in failed if row["slurm"] and row["takes_work"] is not False
        ],
    }
    names = {cause: abridged([row["name"] for row in rows], 10, ", ") for cause, rows in causes.items() if rows}
    return [f"quarantine, {cause}: {hosts}" for cause, hosts in names.items()]


def of_validation(report: Mapping[str, Any], snapshot: Mapping[str, Any]) -> list[str]:
    """The hosts with a kubelet that no cluster could test. Each task reports the nodes that it left alone itself."""
    with_kubelet = {name for name, host in snapshot["hosts"].items() if dig(host, "facts", "kubelet", "running")}
    left = [row["name"] for row in report["nodes"] if row["name"] in with_kubelet and row["model"] and not row["node"]]
    if not left:
        return []
    cause = "no Node that this run read is theirs" if report["clusters"] else _NO_CLUSTER
    return [f"validation of {abridged(left, 10, ', ')}: with a kubelet the tests are Kubernetes Jobs, and {cause}"]
