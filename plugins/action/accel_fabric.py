# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""One step of a composition run."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.inputs import is_unset
from ..plugin_utils._base.nested import plain
from ..plugin_utils._config.policy import VARIABLES, Policy
from ..plugin_utils._fabric.settings import FabricSettings
from ..plugin_utils._fabric.steps import FabricRun
from ..plugin_utils._kube.client import Cluster

OPTIONS = {
    "step": {"type": "str", "required": True, "choices": ["check", "plan", "fence", "move", "finish"]},
    "before": {"type": "dict", "default": {}},
    "results": {"type": "list", "elements": "dict", "default": []},
}
# Read here and not passed as options, so that the password is in no task's arguments.
SETTINGS = ("url", "username", "password", "ca_file", "verify_tls", "nodes", "grace", "timeout")


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        given = plain(self.options(OPTIONS))
        self.check_names()
        variables = {name: self.variable(f"gpu_fabric_{name}") for name in SETTINGS}
        if is_unset(variables["ca_file"]):
            variables["ca_file"] = self.variable("accel_ca_file")
        settings = FabricSettings.parse(plain(variables))
        settings.check_hosts(self.group("all"))
        if given["step"] == "check":
            return {"changed": False}
        policy = Policy.parse({name: self.variable(name) for name in VARIABLES})
        run = FabricRun(Cluster.named(self), settings, policy, self.progress, given["before"])
        if given["step"] == "plan":
            return run.plan()
        return {"fence": run.fence, "move": run.move, "finish": run.finish}[given["step"]](given["results"])
