"""The interface to whoever gives a host its work: Kubernetes, Slurm, the user's hook, or nobody."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ..._base.phrases import abridged
from ..._base.task import Task

# A result of accel_apply.
Result = Mapping[str, Any]
# Hears the protected work at each look of a drain, and may end the drain by raising Deferred.
Minder = Callable[[Sequence[str]], None]

IN_REPAIR = "the playbook repair has it out of service. Run that to finish"
LATER = "Run again later, name a daemon that does no work in accel_drain_ignore"


class Shell(Protocol):
    """Commands on the host, as root. Each returns `rc`, `stdout` and `stderr`."""

    def shell(self, script: str, *arguments: str) -> dict[str, Any]: ...

    def private_shell(self, script: str, *arguments: str) -> dict[str, Any]:
        """The same for a script that may hold a secret, and so must not be in a process's arguments."""


class TaskShell:
    """A Shell over a task's own connection. It needs no Python on the host."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def shell(self, script: str, *arguments: str) -> dict[str, Any]:
        return self.task.run_command(shlex.join(["sh", "-c", script, "sh", *arguments]))

    def private_shell(self, script: str, *arguments: str) -> dict[str, Any]:
        return self.task.run_script(script, arguments)


class Scheduler:
    """Takes one host out of service and returns it. The defaults are those of a host that nobody schedules."""

    # Whether it takes the host out for a repair, which then is the only one to return it.
    for_repair = False
    _minder: Minder | None = None

    def tell_of_waits(self, minder: Minder) -> None:
        self._minder = minder

    def minded(self, work: list[str]) -> list[str]:
        if self._minder:
            self._minder(work)
        return work

    def is_out(self) -> bool:
        """Whether an earlier run left the host out of service."""
        return False

    def was_touched(self) -> bool:
        """Whether an earlier run may have begun to change the host."""
        return False

    def takes_work(self) -> bool:
        """Whether the host is open to new jobs, so that some may have started since an earlier drain."""
        return True

    def hardware(self) -> dict[str, int] | None:
        """The host's device counts from when an earlier run took it out of service, if one did."""
        return None

    def take_out(self, plan: Result) -> None:
        """Stop new work, and wait until none runs. Raises Deferred where the work outlasts the wait."""

    def confirm_out(self) -> None:
        """Raise Deferred if the host has been opened to work again."""

    def confirm_reboot(self) -> None:
        """Raise Deferred if the scheduler itself cannot do without the host now."""

    def refuse_if_busy(self, result: Result) -> None:
        """Raise Deferred if the accelerators are in use by processes that a drain does not end."""

    def await_ready(self, result: Result) -> None:
        """Wait until the host could take work again."""

    def put_back(self) -> str:
        """Return the host to service. The result is empty, or a remark if someone else still keeps it out."""
        return ""

    def leave_out(self, reason: str) -> None:
        """Note, for whoever finds the host out of service, why it is."""

    def standing(self) -> str:
        """A sentence for the host's row if we have it out of service, or else nothing."""
        return ""

    def is_in_repair(self) -> bool:
        """Whether a repair has the host out of service."""
        return False

    def taken_by_another(self) -> str:
        """Who keeps the host out of service, if that is neither a repair nor our quarantine."""
        return ""

    def protected_work(self) -> list[str]:
        """The work on the host that a drain only waits for."""
        return []

    def set_aside(self, reason: str) -> None:
        """Keep new work off a faulty host, with no place in the budget. Its running work stays."""

    def is_set_aside(self) -> bool | None:
        """Whether the host is still set aside for a repair. None where nothing could show that."""
        return None

    def announce(self, step: str) -> None:
        """Show a repair's step to whoever looks at the scheduler."""


class Several(Scheduler):
    """A host that gets work from more than one scheduler."""

    def __init__(self, members: Sequence[Scheduler]) -> None:
        self.members = members

    def tell_of_waits(self, minder: Minder) -> None:
        for member in self.members:
            member.tell_of_waits(minder)

    def is_out(self) -> bool:
        return any(member.is_out() for member in self.members)

    def was_touched(self) -> bool:
        return any(member.was_touched() for member in self.members)

    def takes_work(self) -> bool:
        return any(member.takes_work() for member in self.members)

    def hardware(self) -> dict[str, int] | None:
        return next((counts for member in self.members if (counts := member.hardware()) is not None), None)

    def take_out(self, plan: Result) -> None:
        for member in self.members:
            member.take_out(plan)
            # That one has looked at the processes after its drain, so the plan's are out of date.
            plan = {**plan, "busy": []}

    def confirm_out(self) -> None:
        for member in self.members:
            member.confirm_out()

    def confirm_reboot(self) -> None:
        for member in self.members:
            member.confirm_reboot()

    def refuse_if_busy(self, result: Result) -> None:
        for member in self.members:
            member.refuse_if_busy(result)

    def await_ready(self, result: Result) -> None:
        for member in self.members:
            member.await_ready(result)

    def put_back(self) -> str:
        return "; ".join(filter(None, [member.put_back() for member in self.members]))

    def leave_out(self, reason: str) -> None:
        for member in self.members:
            member.leave_out(reason)

    def standing(self) -> str:
        return " ".join(filter(None, [member.standing() for member in self.members]))

    def is_in_repair(self) -> bool:
        return any(member.is_in_repair() for member in self.members)

    def taken_by_another(self) -> str:
        return next(filter(None, (member.taken_by_another() for member in self.members)), "")

    def protected_work(self) -> list[str]:
        return [work for member in self.members for work in member.protected_work()]

    def set_aside(self, reason: str) -> None:
        for member in self.members:
            member.set_aside(reason)

    def is_set_aside(self) -> bool | None:
        known = [answer for member in self.members if (answer := member.is_set_aside()) is not None]
        return any(known) if known else None

    def announce(self, step: str) -> None:
        for member in self.members:
            member.announce(step)


def named(processes: Sequence[Result], ignored: Sequence[str]) -> str:
    """List the processes for a message, without the ignored ones.

    Names are compared by their first 15 characters, which is all that the kernel keeps.
    """
    jobs = [process for process in processes if process["name"] not in {name[:15] for name in ignored}]
    return abridged([f"{process['name']} ({process['pid']})" for process in jobs], 5, ", ")


def said(outcome: Mapping[str, Any]) -> str:
    """The end of a command's output, on one line."""
    text = re.sub(r"(Shared c|C)onnection to \S+ closed\.", "", outcome["stdout"] + outcome["stderr"])
    return " ".join(text.split())[-300:]
