"""A cluster's share of a plan, and the refusal of what a saved one does not hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base.intents import Intent
from .._base.task import Task
from .._config.catalog import ROLES
from .._config.clusters import ClusterVariables, SharingVariables
from .._config.declaration import Variables
from .._config.digests import variable_digests
from .._config.policy import Policy
from .._config.settings import Settings
from .._kube.client import Cluster
from .._saved import approval
from .._saved.cluster_parts import take_parts
from .._saved.plan import SavedPlan

_GROUPS: tuple[type[Variables], ...] = (
    Settings,
    ClusterVariables,
    SharingVariables,
    *(group for role, group in ROLES.items() if not role.startswith("accel_")),
)
_LISTS = ("changes", "overrides", "pending", "notes", "work")


def proposal(task: Task) -> dict[str, Any]:
    """What the dry runs of the cluster's stages have found."""
    cluster, parts = Cluster.named(task), take_parts(task)
    share: dict[str, Any] = {key: [item for part in parts.values() for item in part.get(key, ())] for key in _LISTS}
    variables = variable_digests(task, _GROUPS)
    return {
        "id": cluster.id(),
        "target": str(cluster.target),
        "first": any(part.get("first") for part in parts.values()),
        "budget": Policy(task.variable).max_unavailable,
        "variables": [{"name": name, "digest": digest} for name, digest in variables.items()],
        **share,
    }


def hold(task: Task) -> None:
    saved = SavedPlan(task)
    approval.refuse(saved.id, differences(proposal(task), saved.cluster(task.host)))


def differences(now: Mapping[str, Any], saved: Mapping[str, Any] | None) -> list[str]:
    if saved is None or saved["id"] != now["id"]:
        cause = "It has no cluster of this name" if saved is None else "It was made for another cluster of this name"
        return [cause, *approval.described(now["changes"], [])] if now["changes"] else []
    others = approval.other_variables({each["name"]: each["digest"] for each in now["variables"]}, saved["variables"])
    if now["budget"] != saved["budget"] and now["changes"]:
        return [f"accel_max_unavailable is {now['budget']}, and the plan has {saved['budget']}"]
    unheld = approval.unheld(now["changes"], saved["changes"])
    if not others:
        # The same variables give the same objects, however far a killed run came with them.
        unknown = [] if saved["first"] else approval.unheard_of(unheld, saved["changes"])
        unheld = [each for each in unheld if each in unknown or _is_grave(each)]
    if unheld or (others and saved["first"]):
        return [*others[:3], *approval.described(unheld, saved["changes"])]
    return []


def _is_grave(change: Intent) -> bool:
    """Whether it takes something away, disturbs running work, or moves a release to a version of its own."""
    return change["needs"] != "none" or (change["change"] or change["name"]).startswith(
        ("delete", "uninstall", "upgrade")
    )
