# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Write a plan, or hold a cluster against a saved one."""

from __future__ import annotations

import json
import os
from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._config.health import Reporting
from ..plugin_utils._plan import clusters, document, page
from ..plugin_utils._rollout.entries import RolloutLedger
from ..plugin_utils._saved import files

OPTIONS = {"step": {"type": "str", "required": True, "choices": ["propose", "hold", "write"]}}


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        step, ledger = self.options(OPTIONS)["step"], RolloutLedger()
        if step == "hold":
            clusters.hold(self)
        elif step == "propose":
            ledger.write("proposals", f"cluster {self.host}", clusters.proposal(self))
        else:
            return self._write(document.assemble(ledger, self.group("accel_clusters")))
        return {"changed": False}

    def _write(self, plan: dict[str, Any]) -> dict[str, Any]:
        folder = Reporting(self.variable).report_dir
        path = os.path.join(folder, "plan.json")
        text = page.render(plan, path)
        files.check_writable(path)
        files.save(path, json.dumps(plan, indent=1) + "\n")
        files.save(os.path.join(folder, "plan.md"), text)
        self.say(f"\n{text}")
        return {"changed": False, "path": path, "page": text, "plan": json.dumps(plan, separators=(",", ":"))}
