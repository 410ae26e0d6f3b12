"""The variables of the role gpu_pools."""

from __future__ import annotations

from typing import Any

from ..._base import fields
from ..._base.inputs import flag, words
from ..declaration import Variables, variable
from ..readers import a_list, duration, one_of


def _items(name: str, value: Any) -> list[Any]:
    """Read a list, or words. Unlike `words` it keeps an empty item, so that it is refused."""
    return words(name, value) if isinstance(value, str) else a_list(name, value)


def _namespaces(name: str, value: Any) -> list[str]:
    return [fields.name(name, item) for item in _items(name, value)]


def _rules(name: str, value: Any) -> list[dict[str, Any]]:
    return [fields.mapping(f"An item of {name}", rule) for rule in a_list(name, value)]


class PoolsVariables(Variables):
    """Share a cluster's accelerators among teams, by pools.

    Makes the [pools and teams](pools.md) of `accel_pools` and `accel_teams`.

    It runs on a cluster's inventory entry, and registers its result as `gpu_pools_result`.
    """

    prefix = "gpu_pools_"

    state = variable(
        one_of("present", "absent"),
        "`absent` removes every pool, and leaves the teams' namespaces and their work in place.",
        default="present",
    )
    borrower_grace_seconds = variable(
        duration(),
        "The cap on a borrowing pod's `terminationGracePeriodSeconds`, for which production waits.",
        default=30,
    )
    tolerations = variable(_items, "Keys of taints that any team's pod may tolerate.", default=[])
    exclusive = variable(
        flag,
        "Refuse GPU pods in namespaces that are neither a team's nor exempt. The validation's Jobs are let in.",
        default=False,
    )
    exempt_namespaces = variable(
        _namespaces,
        "Namespaces that may use GPUs although `gpu_pools_exclusive` is set.",
        default=["kube-system", "gpu-operator", "nvidia-gpu-operator", "habana-ai-operator", "kube-amd-gpu"],
    )
    member_rules = variable(
        _rules,
        "RBAC rules that members get in their namespace, beside the built-in ones: for Ingresses or Ray, say.",
        default=[],
    )
    timeout = variable(
        duration(), "Seconds to wait for the policies to take effect, and for nodes to be divided.", default=600
    )
