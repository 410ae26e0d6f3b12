# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""One step of a rollout."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._rollout.steps import Steps

STEPS = ("gate", "plan", "stage", "schedule", "disrupt", "result", "verdict", "table", "release")
SPEC = {
    "step": {"type": "str", "required": True, "choices": STEPS},
    "operation": {"type": "str", "default": "converge"},
}


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        options = self.options(SPEC)
        return {"changed": False, **getattr(Steps(self, options["operation"]), options["step"])()}
