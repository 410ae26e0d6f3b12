"""What every action plugin of the collection shares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._errors import FleetError
from ._inputs import arguments, words
from ._variables import OWN, is_known, refuse_misspelt


class FleetAction(ActionBase):
    """Subclasses write `perform`. A FleetError becomes the task's one failure message."""

    task_vars: dict[str, Any]

    def perform(self) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self.task_vars = task_vars or {}
        result = super().run(tmp, task_vars)
        try:
            return {**result, **self.perform()}
        except FleetError as error:
            return {**result, **error.details, "failed": True, "msg": str(error)}

    def variable(self, name: str, default: Any = None) -> Any:
        """One of this host's variables, templated."""
        return self._templar.template(self.task_vars[name]) if name in self.task_vars else default

    def variables(self, prefix: str) -> dict[str, Any]:
        """Ours alone: a variable of the user's own may not be ready for templating."""
        return {name: self.variable(name) for name in self.task_vars if name.startswith(prefix) and is_known(name)}

    def check_names(self, hosts: Iterable[str] | None = None) -> None:
        """Refuse misspelt variables: this task's, or those of `hosts`, each of which costs a variable lookup."""
        if hosts is None:
            refuse_misspelt(self.task_vars, words(OWN, self.variable(OWN)))
        for host in hosts or ():
            raw = self.task_vars["hostvars"].raw_get(host)
            refuse_misspelt(raw, words(OWN, self.task_vars["hostvars"][host][OWN] if OWN in raw else None))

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
        try:
            return dict(other.run(task_vars=self.task_vars))
        finally:
            other.cleanup()

    def progress(self, message: str) -> None:
        """Say at once what a long step is waiting for."""
        self._display.display(f"  {self.task_vars.get('inventory_hostname', '')}: {message}")
