"""Which scheduler, beside Kubernetes, gives a host its work."""

from __future__ import annotations

from ....module_utils._claim import DRAINED
from ....module_utils._facts.shapes import Facts
from ..._config.policy import Policy
from .base import IN_REPAIR
from .hook import Hook
from .marked import DrainMark, Marked
from .slurm import Slurm


def scheduler_of(facts: Facts, policy: Policy, mark: DrainMark | None, in_cluster: bool) -> type[Marked] | None:
    """The one that the user has named, or else the one that runs there. A Node has no use for a hook."""
    asked = policy.drain_hook
    if asked == "none":
        return None
    if asked not in (None, "slurm") and not in_cluster:
        return Hook
    seen = facts.get("slurm", {}).get("present") or (mark is not None and mark.by == Slurm.name)
    return Slurm if seen or (asked == "slurm" and not in_cluster) else None


def cannot_resume(kind: type[Marked] | None, mark: DrainMark | None, repairing: bool = False) -> str | None:
    """Why this run cannot return a host that an earlier one drained, or None."""
    if mark and mark.for_repair and not repairing:
        return IN_REPAIR
    if mark is None or (kind and mark.by in (None, kind.name)):
        return None
    setting = "slurm" if mark.by == Slurm.name else "its script"
    return (
        f"an earlier run drained it in another way. Set accel_drain_hook to {setting} again, or resume it yourself "
        f"and delete {DRAINED}"
    )
