"""One step of fitting the hosts' GPUs into Slurm."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._rollout.slurm.steps import SlurmSteps

STEPS = ["foresee", "survey", "plan", "check", "write", "restart", "reload", "finish"]
SPEC = {
    "step": {"type": "str", "required": True, "choices": STEPS},
    "operation": {"type": "str", "default": "converge"},
    "held": {"type": "bool", "default": False},
}


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        options = self.options(SPEC)
        return {"changed": False, **SlurmSteps(self, options["operation"], options["held"]).run(options["step"])}
