"""What the collection's code may ask of the Ansible task that it runs in. `_ansible` provides it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from ...module_utils._errors import FleetError


class Unreachable(FleetError):
    """The host does not answer, so nothing can be undone on it either."""

    @classmethod
    def because(cls, cause: object) -> Unreachable:
        return cls(f"Unreachable: {' '.join(str(cause).split())[:300]}")


class TaskError(Exception):
    """Ansible could not run a command, for a reason other than the connection."""


class Task(Protocol):
    """One task on one host."""

    @property
    def host(self) -> str:
        """The host's name in the inventory."""

    @property
    def task_id(self) -> str:
        """An id that is the same for all hosts of this task."""

    @property
    def check_mode(self) -> bool: ...

    @property
    def dry_pass(self) -> str:
        """`plan` or `plan_check`, where its play runs it in check mode whatever the command line says. Else empty."""

    @property
    def batch(self) -> list[str]:
        """The hosts that the play works on now."""

    @property
    def play_hosts(self) -> list[str]:
        """All hosts of the play, with those that have failed."""

    @property
    def runs_in_step(self) -> bool:
        """Whether the play's strategy has every host finish a task before any starts the next."""

    @property
    def is_local(self) -> bool:
        """Whether the host is reached by the local connection."""

    def variable(self, name: str, default: Any = None) -> Any:
        """One of this host's variables, templated."""

    def variables(self, prefix: str) -> dict[str, Any]:
        """The collection's variables whose names start with `prefix`, templated."""

    def variables_of(self, host: str) -> Mapping[str, Any]:
        """Any host's variables."""

    def raw_variables_of(self, host: str) -> Mapping[str, Any]:
        """Any host's variables, not templated, which is much faster."""

    def secrets_of(self, names: Sequence[str]) -> list[str]:
        """The texts in these variables that look confidential, or come from a vault."""

    def group(self, name: str) -> list[str]:
        """The hosts of an inventory group, whatever --limit says."""

    def check_names(self, hosts: Iterable[str] | None = None) -> None:
        """Refuse misspelt variables: this task's, or those of `hosts`."""

    def run_other(self, name: str, options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
        """Run another action as if it were a task of its own, and return its result."""

    def call_module(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run a module that has no action, and return its result. A failure is raised."""

    def run_command(self, command: str) -> dict[str, Any]:
        """Run a shell command on the host, with no module. Returns `rc`, `stdout` and `stderr`."""

    def run_script(self, text: str, arguments: Sequence[str]) -> dict[str, Any]:
        """Run a shell script from a private file on the host, so that its text is in no process's arguments."""

    def reconnect(self) -> None:
        """Drop the connection, so that the next command opens a new one."""

    def use_python(self, path: str) -> None:
        """Run this task's further modules with that interpreter."""

    def progress(self, message: str) -> None:
        """Say at once, under the host's name, what a long step is waiting for."""

    def remark(self, message: str) -> None:
        """Say under the host's name what still holds when the step is over."""

    def turn(self, event: Mapping[str, Any]) -> None:
        """Tell that the host's turn in a rollout begins or has ended. _rollout/pace.py makes the event."""

    def say(self, text: str) -> None:
        """Print text as it is."""

    def describe(self, error: Exception) -> str:
        """A message for the exception that is being handled. Its traceback shows at -vvv."""
