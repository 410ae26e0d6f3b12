"""Confirm a change of a host's rails over a new connection, or learn that the host has undone it."""

from __future__ import annotations

import shlex

from ....module_utils._engine.rails.trial import SCRIPT, UNDOING, UNDONE
from ....module_utils._errors import FleetError
from ..._base.task import Task, TaskError, Unreachable
from ..._base.waiting import WaitTimeout, wait_for
from ..._disruption.errors import check_alive

# For the undo itself, and for the host's links to come back.
_GRACE_SECONDS = 180
_CONFIRM = shlex.join(["sh", "-c", f"[ ! -e {SCRIPT} ] || sh {SCRIPT} confirm"])


def confirm(task: Task, seconds: int) -> None:
    """Raise unless the change stands. The old connection proves nothing, since established ones outlive much."""
    statuses = []

    def unanswered() -> list[str]:
        check_alive()
        try:
            if not task.is_local:
                task.reconnect()
            outcome = task.run_command(_CONFIRM)
        except (Unreachable, TaskError) as error:
            return [str(error)]
        statuses.append(outcome["rc"])
        if outcome["rc"] in (0, UNDONE):
            return []
        return ["it is undoing the change" if outcome["rc"] == UNDOING else " ".join(outcome["stderr"].split())]

    try:
        wait_for("a new connection after the change of its rails", unanswered, seconds + _GRACE_SECONDS, task.progress)
    except WaitTimeout as error:
        raise Unreachable(
            f"{error} The host was to undo the change by itself after {seconds} s, and does so when it boots. Look at "
            "its console."
        ) from None
    if statuses[-1] == UNDONE:
        raise FleetError(
            f"The change of its rails cut the controller's connection. After {seconds} s the host undid it by itself, "
            "and "
            "it is back with its earlier addresses and routes. See what else on the host acts when these links come "
            "up, "
            "and which route the controller takes to it."
        )
