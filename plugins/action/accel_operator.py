from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._kube.objects import plain
from ..plugin_utils._operators.action import ClusterAction
from ..plugin_utils._operators.catalog import OPERATORS
from ..plugin_utils._operators.converge import Run
from ..plugin_utils._operators.report import summarised
from ..plugin_utils._operators.site import Site


class ActionModule(ClusterAction):
    def act(self, site: Site) -> dict[str, Any]:
        name = self.options({"name": {"type": "str", "required": True, "choices": list(OPERATORS)}})["name"]
        operator = OPERATORS[name](site)
        if operator.state == "unmanaged":
            return {"changed": False, "skipped": True, "msg": f"{name}_state is unmanaged"}
        self.secrets += operator.secrets()
        run = Run(operator)
        try:
            run.absent() if operator.state == "absent" else run.present()
        except FleetError as error:
            raise FleetError(str(error), changed=bool(run.steps)) from None
        for note in operator.notes:
            self.progress(note)
        return {
            "changed": bool(run.steps),
            "steps": run.steps,
            "notes": operator.notes,
            "pending": operator.pending,
            "diff": run.diffs if self._task.diff else [],
            "ansible_facts": {"fleet_cluster": plain(summarised(self.earlier, operator, run))},
        }
