"""One step of a repair."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._repair.steps import RepairSteps

STEPS = ["check", "look", "choose", "examine", "count", "hold", "arrange", "mend", "relay", "table"]


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        step = self.options({"step": {"type": "str", "required": True, "choices": STEPS}})["step"]
        return {"changed": False, **getattr(RepairSteps(self), step)()}
