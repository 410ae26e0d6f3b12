# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""One step of a composition run."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.inputs import is_unset
from ..plugin_utils._base.intents import intent
from ..plugin_utils._base.nested import plain
from ..plugin_utils._config.policy import Policy
from ..plugin_utils._config.roles.fabric import FabricVariables
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._fabric.settings import FabricSettings
from ..plugin_utils._fabric.steps import FabricRun
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._saved.cluster_parts import note_part

OPTIONS = {
    "step": {"type": "str", "required": True, "choices": ["check", "plan", "fence", "move", "finish"]},
    "before": {"type": "dict", "default": {}},
    "results": {"type": "list", "elements": "dict", "default": []},
}


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        given = plain(self.options(OPTIONS))
        self.check_names()
        # Read here and not passed as options, so that the password is in no task's arguments.
        typed = {key: FabricVariables(self.variable).as_typed(key) for key in FabricVariables.declared()}
        if is_unset(typed["ca_file"]):
            typed["ca_file"] = Settings(self.variable).as_typed("ca_file")
        settings = FabricSettings.parse(plain(typed))
        settings.check_hosts(self.group("all"))
        if given["step"] == "check":
            return {"changed": False}
        policy = Policy(self.variable).checked()
        run = FabricRun(Cluster.named(self), settings, policy, self.progress, given["before"], self.remark)
        if given["step"] == "plan":
            result = run.plan()
            changes = [intent("fabric", "step", f"move {move}", "", needs="move") for move in result["moves"]]
            note_part(self, "fabric", {"changes": changes, "pending": result["pending"]})
            return result
        return {"fence": run.fence, "move": run.move, "finish": run.finish}[given["step"]](given["results"])
