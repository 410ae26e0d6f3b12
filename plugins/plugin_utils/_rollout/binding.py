"""Refuse, on one host, what the saved plan does not hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._engine.step import strongest
from ...module_utils._shares import portion
from .._base.intents import Intent, intent
from .._base.task import Task
from .._config.gpus import GpuVariables
from .._config.policy import Policy, SlurmVariables
from .._config.rails import RailSettings
from .._config.settings import Settings
from .._disruption.errors import Deferred
from .._saved import approval
from .._saved.plan import SavedPlan, is_bound
from . import proposal
from .job import Job

# What only finishes or records an earlier change.
_BOOKKEEPING = ("finish", "forget", "record", "confirm the change that an earlier run made")
# These shape changes that no plan can list before the driver or the container engine runs.
_OF_FOLLOW_UPS = {*GpuVariables.names(), *RailSettings.names(), Settings.engine.name, Settings.default_runtime.name}
# These decide what a turn does to running work. Only the first may be dropped.
_OF_DRAINS = (
    Policy.drain_force,
    Policy.drain_hook,
    Policy.drain_ignore,
    Policy.protected_selector,
    Policy.batch_label,
    Policy.rollback_reboot,
    Settings.rollback,
)


def hold(job: Job, plan: Mapping[str, Any]) -> None:
    """Raise if this result of accel_apply has anything that the saved plan lacks."""
    if is_bound(job.task):
        saved = SavedPlan(job.task)
        approval.refuse(saved.id, _differences(job, plan, saved.host(job.entry.host)))


def confirm_reboot(job: Job) -> None:
    """A change may turn out to need more than its plan could tell."""
    if is_bound(job.task) and ((saved := SavedPlan(job.task)).host(job.entry.host) or {}).get("needs") != "reboot":
        raise Deferred(f"the plan {saved.id} holds no reboot of it. Plan again")


def slurm_changes(steps: Sequence[str]) -> list[Intent]:
    return [intent("slurm", "slurm", *step.partition(": ")[::2], step) for step in steps]


def hold_slurm(task: Task, controller: str, steps: Sequence[str]) -> None:
    """Slurm's files tell of all hosts, so any host's planned change may change them. A node's own GPUs may not."""
    if steps and is_bound(task):
        saved = SavedPlan(task)
        planned = (saved.host(task.host) or {}).get("changes", [])
        changes = approval.unheld(slurm_changes(steps), planned)
        if controller in saved.slurm:
            follows = any(each["part"] in ("driver", "gpu") for each in planned)
            changes = [each for each in changes if each["name"] == "Gres" and not follows]
        approval.refuse(saved.id, approval.described(changes, planned))


def _differences(job: Job, plan: Mapping[str, Any], saved: Mapping[str, Any] | None) -> list[str]:
    changes = [each for each in proposal.changes_of(job, plan) if not _is_bookkeeping(each)]
    turn = proposal.is_disrupted(job, plan)
    if saved is None or saved["machine"] != proposal.machine_of(plan):
        cause = (
            "It has no host of this name. Give the --limit that it had"
            if saved is None
            else "It was made for another machine of this name"
        )
        return [cause, *approval.described(changes, [])] if changes or turn else []

    now = proposal.variables_of(job)
    # The budget has a sentence of its own.
    others = [
        each for each in approval.other_variables(now, saved["variables"]) if Policy.max_unavailable.name not in each
    ]
    unheld = approval.unheld(changes, saved["changes"])
    if plan.get("mid_change") and saved["follow_ups"] and not _shaping(now, saved):
        # A killed run has begun here, and more can be seen now than when the plan was made.
        unheld = [each for each in unheld if each["type"] == "package"]
    counted = {SlurmVariables.slurm_controller.name} & now.keys() if job.entry.in_slurm else set()
    if plan.get("follow_ups"):
        counted |= _OF_FOLLOW_UPS & now.keys()
    found = []
    if turn and not saved["turn"]:
        found.append(f"It would be drained for a {plan['needs']}, and the plan leaves it in service")
    elif turn:
        counted |= {each.name for each in _OF_DRAINS[1:]} | ({_OF_DRAINS[0].name} & now.keys())
        found += _more_than_planned(job, plan, saved)
    decisive = approval.other_variables(now, saved["variables"], counted) if counted else []
    if not (found or decisive or unheld):
        return []
    return [*found, *decisive, *others[:2], *approval.described(unheld, saved["changes"])]


def _shaping(now: Mapping[str, str], saved: Mapping[str, Any]) -> list[str]:
    return approval.other_variables(now, saved["variables"], set(Settings.names()))


def _more_than_planned(job: Job, plan: Mapping[str, Any], saved: Mapping[str, Any]) -> list[str]:
    found = []
    if strongest([plan["needs"], saved["needs"]]) != saved["needs"]:
        found.append(f"It needs a {plan['needs']}, and the plan has only a {saved['needs']}")
    budget, size = job.policy.max_unavailable, job.entry.cluster_size or len(job.task.group("accel_nodes"))
    if portion(budget, size) > portion(saved["budget"], size):
        found.append(f"accel_max_unavailable is {budget}, and the plan has {saved['budget']}")
    return found


def _is_bookkeeping(change: Intent) -> bool:
    """A command is owed by a file that is written already, as update-grub is."""
    return change["change"] in _BOOKKEEPING or change["type"] == "command"
