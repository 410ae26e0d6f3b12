# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Keep the exporters' ServiceMonitors and alert rules."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._config.roles.validate import ValidateVariables
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._monitoring.monitoring import reconcile

OPTIONS = {
    "state": {"type": "str", "choices": ["present", "absent"]},
    "labels": {"type": "dict", "default": {}},
}


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.check_names()
        options = self.options(OPTIONS)
        present = ValidateVariables(self.variable).monitoring is not False
        if options["state"]:
            present = options["state"] == "present"
        changes, notes = reconcile(Cluster.named(self), present, options["labels"])
        return {
            "changed": bool(changes),
            "changes": [change.summary for change in changes],
            "notes": notes,
            "diff": [change.diff for change in changes],
        }
