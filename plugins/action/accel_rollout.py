# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""One step of a rollout."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible import node_action  # noqa: F401  # pylint: disable=unused-import
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._diagnosis.knowledge import knowledge
from ..plugin_utils._recipe import layers
from ..plugin_utils._rollout.steps import Steps

# Ansible loads an action before it forks. So what each host's plan needs, node_action too, is read here, once.
layers.built_in()
layers.pinned_keys()
knowledge()

# Each step, with the options that its method takes.
STEPS = {
    **dict.fromkeys(("gate", "plan", "stage", "schedule", "disrupt", "result", "verdict", "table", "release"), ()),
    "resume": (),
    "probe": (),
    "prove": (),
    "record": ("row", "pending", "reason"),
    "record_failure": ("reason",),
    "record_error": ("reason",),
    "plan_failed": ("reason",),
}
SPEC = {
    "step": {"type": "str", "required": True, "choices": list(STEPS)},
    "operation": {"type": "str", "default": "converge"},
    "row": {"type": "dict"},
    "pending": {"type": "list", "elements": "str", "default": []},
    "reason": {"type": "str", "default": ""},
}


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        options = self.options(SPEC)
        step = getattr(Steps(self, options["operation"]), options["step"])
        return {"changed": False, **step(*(options[name] for name in STEPS[options["step"]]))}
