"""Decide what a repair does with one node, and whether it acts at all."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from ...module_utils._health.findings import Finding
from ...module_utils._shares import portion
from .._base.phrases import abridged
from .._diagnosis import remedies
from .._diagnosis.history import HANDED_OVER, REPAIRED, RETURNED, SERVICED, Case


class Act(str, Enum):
    # It is sound, and in service.
    NOTHING = "nothing"
    # Someone else has it, or it needs something other than a repair.
    LEAVE = "leave"
    # It was handed over, and nothing has changed.
    KEEP = "keep"
    HAND_OVER = "hand over"
    # It gets a turn: a remedy if it has a fault, and a retest.
    MEND = "mend"


@dataclass
class Situation:
    faults: Sequence[Finding]
    case: Case | None = None
    # Who else has it out of service.
    another: str = ""
    # Whether it is still out for its case. None where nothing could show that.
    held: bool | None = None
    serials: Collection[str] = ()
    boot_id: str = ""
    # A person says that it is mended.
    vouched: bool = False
    means: Collection[str] = ()
    attempts_left: int = 0


class RepairDecision(NamedTuple):
    act: Act
    # The remedy, or why there is none.
    text: str = ""


def review(now: Situation, time: int) -> bool:
    """Enter in the node's case what people have done to it since. True if that changes the case."""
    case = now.case
    if case is None or now.another:
        return False
    before, handed_over = replace(case), case.state == HANDED_OVER
    # A reboot hides most faults, so alone it proves nothing.
    swapped = bool(case.serials and set(now.serials) - set(case.serials))
    case.serviced |= handed_over and (now.vouched or swapped or (case.awaits_reboot and now.boot_id != case.boot_id))
    if case.serviced and (now.faults or now.held is False):
        case.state, case.ended = SERVICED, time
    elif now.held is False and (handed_over or not now.faults):
        case.state, case.ended = REPAIRED if case.passed else RETURNED, time
    return case != before


def decide(now: Situation) -> RepairDecision:
    case = now.case
    if now.another:
        return RepairDecision(Act.LEAVE, now.another)
    if case and case.state == HANDED_OVER and not case.serviced:
        return RepairDecision(Act.KEEP, case.reason)
    if not now.faults:
        return RepairDecision(Act.MEND, "retest") if case or now.held else RepairDecision(Act.NOTHING)
    if case and case.steps:
        # Its faults may have yet to settle, which its turn waits for.
        return RepairDecision(Act.MEND, f"go on from its {case.steps[-1].remedy}")
    if remedies.needs_setting_up(now.faults):
        return RepairDecision(Act.LEAVE, "it has no driver: run the playbook site")
    choice = remedies.choose(now.faults, [], now.means, now.attempts_left)
    return (
        RepairDecision(Act.HAND_OVER, choice.why)
        if choice.remedy == remedies.PERSON
        else RepairDecision(Act.MEND, choice.remedy)
    )


def objection(failed: Sequence[str], handed_over: int, fleet: int, share: str) -> str:
    """Why nothing may be repaired now, or nothing. Many faults at once are more likely a bad rule, or one cause."""
    most = portion(share, fleet)
    remedy = f"accel_repair_max_failed allows {most}. Find the common cause, or take some at a time with --limit."
    if len(failed) > most:
        return f"{len(failed)} of {fleet} nodes have failed at once ({abridged(failed, 5, ', ')}), and {remedy}"
    if failed and handed_over > most:
        return (
            f"{handed_over} of {fleet} nodes are out for a repair already, and accel_repair_max_failed allows {most}."
        )
    return ""
