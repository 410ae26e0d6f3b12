"""What every action plugin of the collection shares."""

from __future__ import annotations

import io
import shlex
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils._errors import FleetError
from .._base.inputs import arguments
from .._base.nested import plain
from .._base.redaction import secrets_in
from .._base.task import TaskError, Unreachable
from .._config.catalog import NameCheck
from .._config.variables import OWN, is_known, refuse_misspelt
from . import events
from .vault import open_kubeconfigs_with, vaulted_texts

# Ansible flushes its output only as it forks or ends a play, so a pipe or a file would get a rollout's progress late.
# This takes effect with any callback, since Ansible loads an action in the process that prints.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(line_buffering=True)


class FleetAction(ActionBase):
    """An action plugin that is a `Task`. Subclasses write `perform`, whose FleetError becomes the task's failure."""

    task_vars: dict[str, Any]
    # Another action has run it, and no task.
    is_nested = False
    # And that one is not in check mode, though this may be.
    serves_a_real_run = False

    def perform(self) -> dict[str, Any]:
        raise NotImplementedError

    def remember(self, result: Mapping[str, Any]) -> None:
        """Put in the ledger what later plays need of this task's result. It is called after a failure too."""

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self.task_vars = task_vars or {}
        open_kubeconfigs_with(self._loader)
        forced = bool(self.dry_pass) and not self._task.check_mode
        if forced:
            self._task.check_mode = True
        result = super().run(tmp, task_vars)
        try:
            result.update(self._outcome())
        except Exception as error:
            self.remember({"unreachable": isinstance(error, AnsibleConnectionFailure), "msg": str(error)})
            raise
        self.remember(result)
        return dict(result) | ({"changed": False} if forced and not self.is_nested else {})

    def _outcome(self) -> dict[str, Any]:
        try:
            return self.perform()
        except FleetError as error:
            # Only a rollout goes on without its host. For any other task a lost connection is Ansible's to report.
            if isinstance(error.__cause__, AnsibleConnectionFailure):
                raise error.__cause__ from None
            return {**error.details, "failed": True, "msg": str(error)}

    @property
    def host(self) -> str:
        return str(self.task_vars["inventory_hostname"])

    @property
    def task_id(self) -> str:
        return str(self._task._uuid)

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def dry_pass(self) -> str:
        return str(self.task_vars.get("__accel_dry_pass", ""))

    @property
    def shows_diff(self) -> bool:
        return bool(self._task.diff)

    @property
    def batch(self) -> list[str]:
        return [str(host) for host in self.task_vars["ansible_play_batch"]]

    @property
    def play_hosts(self) -> list[str]:
        return [str(host) for host in self.task_vars["ansible_play_hosts_all"]]

    @property
    def runs_in_step(self) -> bool:
        return self._task.get_play().strategy.rpartition(".")[2] not in ("free", "host_pinned")

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def group(self, name: str) -> list[str]:
        """The hosts of an inventory group, whatever --limit says. Empty where there is no such group."""
        return list(self.task_vars["groups"].get(name, []))

    def variables_of(self, host: str) -> Mapping[str, Any]:
        return self.task_vars["hostvars"][host]

    def raw_variables_of(self, host: str) -> Mapping[str, Any]:
        return self.task_vars["hostvars"].raw_get(host)

    def variable(self, name: str, default: Any = None) -> Any:
        """One of this host's variables, templated."""
        return self._templar.template(self.task_vars[name]) if name in self.task_vars else default

    def variables(self, prefix: str) -> dict[str, Any]:
        """The collection's variables with this prefix, templated.

        The user's own are left out, since they may not be ready for templating.
        """
        return {name: self.variable(name) for name in self.task_vars if name.startswith(prefix) and is_known(name)}

    def secrets_of(self, names: Sequence[str]) -> list[str]:
        given = [name for name in names if name in self.task_vars]
        values = plain({name: self.variable(name) for name in given})
        return [*secrets_in(values), *vaulted_texts(given, self.task_vars, self._templar.template)]

    def check_names(self, hosts: Iterable[str] | None = None) -> None:
        """Refuse misspelt variables: this task's, or those of `hosts`, each of which costs a variable lookup."""
        if hosts is None:
            refuse_misspelt(self.task_vars, NameCheck(self.variable).own_variables)
            return
        for host in hosts:
            raw = self.raw_variables_of(host)
            own = NameCheck(self.variables_of(host).get).own_variables if OWN in raw else []
            refuse_misspelt(raw, own)

    def options(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        """The task's arguments, checked against an argument spec. An empty one counts as not given."""
        self._task.args = arguments(self._task.args, spec)
        return dict(self.validate_argument_spec(dict(spec))[1])

    def run_other(self, name: str, options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
        """Run another action as if it were a task of its own."""
        task = self._task.copy()
        task.action, task.args, task.check_mode = name, options, check_mode
        other = self._shared_loader_obj.action_loader.get(
            name,
            task=task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=self._shared_loader_obj,
        )
        other.is_nested, other.serves_a_real_run = True, not self.check_mode
        try:
            return dict(other.run(task_vars=self.task_vars))
        except AnsibleConnectionFailure as error:
            raise Unreachable.because(error) from error
        finally:
            other.cleanup()

    def run_module(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run a module on the host, without its action plugin."""
        return dict(self._execute_module(name, arguments, task_vars=self.task_vars))

    def call_module(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        with _as_task_errors():
            result = self.run_module(name, arguments)
        if result.get("failed"):
            raise FleetError(str(result.get("msg", f"{name} failed.")))
        return result

    def run_command(self, command: str) -> dict[str, Any]:
        with _as_task_errors():
            return dict(self._low_level_execute_command(command))

    def run_script(self, text: str, arguments: Sequence[str]) -> dict[str, Any]:
        with _as_task_errors():
            folder = self._make_tmp_path()
            try:
                path = self._transfer_data(self._connection._shell.join_path(folder, "script"), text)
                self._fixup_perms2([folder, path])
                return self.run_command(shlex.join(["sh", path, *arguments]))
            finally:
                self._remove_tmp_path(folder)

    def reconnect(self) -> None:
        with _as_task_errors():
            self._connection.reset()

    def use_python(self, path: str) -> None:
        self.task_vars["ansible_python_interpreter"] = path

    def progress(self, message: str) -> None:
        self._tell({"progress": message}, message)

    def remark(self, message: str) -> None:
        # A plan has these, and the check of a saved plan is followed by the run that says them.
        if not self.dry_pass:
            self.say(f"  {self.host}: {message}")

    def turn(self, event: Mapping[str, Any]) -> None:
        self._tell({"turn": event}, event["text"])

    def _tell(self, event: Mapping[str, Any], text: str) -> None:
        """Give the callback accel.fleet.progress an event, or any other a line."""
        host = self.task_vars.get("inventory_hostname", "")
        self.say(events.packed({"host": host, **event}) if events.is_heard() else f"  {host}: {text}")

    def say(self, text: str) -> None:
        self._display.display(text)

    def warn(self, text: str) -> None:
        self._display.warning(text)

    def describe(self, error: Exception) -> str:
        self._display.vvv(traceback.format_exc(), host=self.host)
        return message_for(error)


def message_for(error: Exception) -> str:
    """The message to show for an error: its own text if it is expected, or else a note that it is a bug."""
    known = isinstance(error, FleetError | TaskError | AnsibleError)
    return str(error) if known else f"Unexpected {error!r}; -vvv shows where."


@contextmanager
def _as_task_errors() -> Iterator[None]:
    try:
        yield
    except AnsibleConnectionFailure as error:
        raise Unreachable.because(error) from error
    except AnsibleError as error:
        raise TaskError(str(error)) from error
