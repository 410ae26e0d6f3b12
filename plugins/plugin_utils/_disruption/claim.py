"""The disruption budget, as it holds across simultaneous runs.

A node is out while it has a live Lease or our mark. A run takes its batch's Leases and counts afterwards. Of two runs
that overshoot together at least the later one sees it and steps back, so no lock is needed.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Mapping

from ...module_utils._errors import FleetError
from .._base.waiting import abridged, wait_for
from .._kube.nodes import CONTROL_PLANE
from .cordon import OUT
from .errors import check_alive
from .leases import PURPOSE, Leases, holder_of

OPERATOR_AT_WORK = (
    "nvidia.com/gpu-driver-upgrade-state in (cordon-required,wait-for-jobs-required,pod-deletion-required,"
    "drain-required,pod-restart-required,validation-required,uncordon-required)"
)


def claim(leases: Leases, batch: Mapping[str, str], budget: int, timeout: int, progress: Callable[[str], None]) -> None:
    """Take the Leases of all of `batch`, which maps Nodes to purposes, or none."""

    def attempt() -> list[str]:
        check_alive()
        if blocked := blockers(leases, batch, budget):
            return blocked
        taken = False
        try:
            blocked = [f"{node} is held by {other}" for node in batch if (other := leases.take(node, batch[node]))]
            blocked = blocked or blockers(leases, batch, budget)
            taken = not blocked
        finally:
            if not taken:
                for node in batch:
                    leases.drop(node)
        if blocked:
            time.sleep(random.random())
        return blocked

    wait_for("room in the disruption budget", attempt, timeout, progress)


def blockers(leases: Leases, batch: Mapping[str, str], budget: int) -> list[str]:
    """List what keeps the batch from starting now. Raises where waiting cannot help."""
    # Leases first: a node is marked before its Lease goes, so it cannot slip between the two lists.
    live = leases.live()
    marked = _nodes(leases, f"{OUT}=rollout")
    foreign = {node: holder_of(lease) for node, lease in live.items() if holder_of(lease) != leases.holder}
    if held := [f"{node} is held by {foreign[node]}" for node in batch if node in foreign]:
        return held
    if all(node in marked for node in batch):
        return []

    purposes = {node: lease["metadata"]["labels"][PURPOSE] for node, lease in live.items()}
    out = {**marked, **{node: purpose for node, purpose in purposes.items() if purpose != "stage"}}
    others = {node: purpose for node, purpose in out.items() if node not in batch}

    def fits(nodes: Mapping[str, str]) -> bool:
        together = [*nodes.values(), *batch.values()]
        return len(together) <= budget and not ("control-plane" in batch.values() and "control-plane" in nodes.values())

    if fits(others):
        return [f"the GPU Operator is upgrading the driver of {node}" for node in _nodes(leases, OPERATOR_AT_WORK)]
    abandoned = {node: purpose for node, purpose in others.items() if node not in live}
    if not fits(abandoned):
        # A run may have begun on one between the two lists, or begun and finished.
        working = leases.live()
        still = _nodes(leases, f"{OUT}=rollout")
        abandoned = {node: purpose for node, purpose in abandoned.items() if node in still and node not in working}
    if not fits(abandoned):
        names = sorted(abandoned)
        raise FleetError(
            f"The disruption budget of {budget} has no room: an earlier run left {abridged(names, 10, ', ')} out of "
            "service. Run the nodes playbook there to finish, or write it off with the release playbook and "
            f"-e accel_release={','.join(names[:10])}."
        )
    return [f"{node} is out" for node in sorted(others)]


def _nodes(leases: Leases, selector: str) -> dict[str, str]:
    """Each Node that the selector picks, with the purpose that its Lease would have."""
    found = (node["metadata"] for node in leases.cluster.each("v1", "Node", labels=selector, metadata_only=True))
    return {node["name"]: "control-plane" if node["labels"].keys() & CONTROL_PLANE else "disrupt" for node in found}
