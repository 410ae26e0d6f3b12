"""What every action plugin of the collection shares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._errors import FleetError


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
        return {name: self.variable(name) for name in self.task_vars if name.startswith(prefix)}

    def options(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        """The task's arguments, checked against an argument spec."""
        return dict(self.validate_argument_spec(dict(spec))[1])

    def progress(self, message: str) -> None:
        """Say at once what a long step is waiting for."""
        self._display.display(f"  {self.task_vars.get('inventory_hostname', '')}: {message}")
