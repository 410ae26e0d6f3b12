"""The types of what `converge` returns, which is also the result of a node module."""

from __future__ import annotations

from typing import TypedDict

from .._resources import RailNetwork


class PlanRow(TypedDict):
    """One change. `needs` is what makes it take effect: none, restart or reboot."""

    component: str
    type: str
    name: str
    change: str
    needs: str


class RunProgress(TypedDict):
    """How far a run got. A run that fails reports this too."""

    changed: bool
    can_roll_back: bool
    mid_change: bool  # The state file does not mark the host as verified.
    on_trial: bool  # A change of the rails waits for the controller to confirm it.


class ForPlans(TypedDict, total=False):
    """What a rollout's dry run adds for a saved plan."""

    digests: list[str]  # One for each change.
    overrides: list[str]
    follow_ups: bool  # More changes may come once the driver runs.


class ConvergeResult(RunProgress, ForPlans):
    """What a run changed, and what the host still needs."""

    needs: str  # The most that anything outstanding needs: none, restart or reboot.
    plan: list[PlanRow]  # The changes that were made or, in check mode, would be.
    pending: list[str]  # What waits for a drain, a restart or a reboot.
    problems: list[str]  # What is wrong, and would not be fixed by a restart or a reboot.
    verified: bool  # No change is outstanding, and verification found nothing.
    notes: list[str]
    leftovers: list[str]  # What an undo had to leave on the host.
    versions: dict[str, str]  # By resource id.
    rails: RailNetwork | None
    awaits_slurm: bool  # The node must stay drained until Slurm has been told of its devices.
    diff: list[dict[str, str]]  # In the format of Ansible's --diff.
    busy: list[dict[str, object]]  # The processes that use the accelerators. Read only if there is something to do.
