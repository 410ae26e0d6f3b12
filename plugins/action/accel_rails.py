# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.node_action import NodeAction
from ..plugin_utils._rollout.rails.stages import prove_alone


class ActionModule(NodeAction):
    module = "accel_rails"
    components = ("rails",)

    def perform(self) -> dict[str, Any]:
        if self.is_nested:
            return self._remote({"recipe": self._task.args["recipe"]})
        result = super().perform()
        if (
            self._task.args.get("prove")
            and result.get("verified")
            and result["rails"]
            and not self._task.args.get("root")
        ):
            try:
                verdict = prove_alone(self, self.settings, result["rails"], result["ansible_facts"]["accel"])
            except FleetError as error:
                return {**result, "verified": False, "failed": True, "msg": str(error)}
            result["notes"] += [*verdict.notes, *([f"There is {verdict.caveat}."] if verdict.caveat else [])]
        return result
