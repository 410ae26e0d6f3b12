# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""One step of an acceptance."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._accept.steps import AcceptSteps
from ..plugin_utils._ansible.action import FleetAction

STEPS = ["check", "look", "cables", "label", "keep_counters", "test", "sheets", "verdict"]


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        step = self.options({"step": {"type": "str", "required": True, "choices": STEPS}})["step"]
        return {"changed": False, **getattr(AcceptSteps(self), step)()}
