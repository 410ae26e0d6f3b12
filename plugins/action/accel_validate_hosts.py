# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""One step of a validation over SSH."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._validate.over_ssh import HostSteps

STEPS = ["enrol", "begin", "sweep", "release", "conclude", "verdict"]


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        step = self.options({"step": {"type": "str", "required": True, "choices": STEPS}})["step"]
        return {"changed": False, **getattr(HostSteps(self), step)()}
