# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.cluster_action import ClusterAction
from ..plugin_utils._base.nested import plain
from ..plugin_utils._base.redaction import replaced_secrets
from ..plugin_utils._operators.base import Operator
from ..plugin_utils._operators.catalog import OPERATORS
from ..plugin_utils._operators.converge import OperatorRun
from ..plugin_utils._operators.report import for_plan, summarised
from ..plugin_utils._operators.site import Site
from ..plugin_utils._saved.cluster_parts import note_part

OPTIONS = {
    "name": {"type": "str", "required": True, "choices": list(OPERATORS)},
    "only": {"type": "str", "choices": ["present", "absent", "preflight"]},
}


class ActionModule(ClusterAction):
    def act(self, site: Site) -> dict[str, Any]:
        given = self.options(OPTIONS)
        name, only = given["name"], given["only"]
        if only == "preflight":
            site.cluster = site.cluster.dry_run
        operator = OPERATORS[name](site)
        if only and operator.wanted() not in (("present", "absent") if only == "preflight" else (only,)):
            return {"changed": False, "skipped": True, "pending": []}
        if operator.state == "unmanaged":
            return {"changed": False, "skipped": True, "msg": f"{name}_state is unmanaged"}
        self.secrets += operator.secrets()
        run = OperatorRun(operator)
        if only == "preflight":
            self._preflight(operator, run)
            return {"changed": False, "pending": []}
        try:
            if operator.state == "absent":
                run.absent()
            else:
                known = _hardware(operator)
                run.present()
                if run.steps and not site.cluster.check_mode and _hardware(operator) != known:
                    # Its own discovery has told more, such as a model or an RDMA card, and the values follow from that.
                    operator = OPERATORS[name](site)
                    run = OperatorRun(operator, run)
                    run.present()
        except FleetError as error:
            raise FleetError(str(error), changed=bool(run.steps)) from None
        if self.dry_pass:
            self.secrets += replaced_secrets(run.diffs, self.secrets)
            note_part(self, name, for_plan(operator, run, self.hidden))
        for note in (*operator.notes, *(operator.pending if only else ())):
            self.remark(self.hidden(note))
        return {
            "changed": bool(run.steps),
            "steps": run.steps,
            "notes": operator.notes,
            "pending": operator.pending,
            "diff": run.diffs if self.shows_diff else [],
            **({} if only else {"ansible_facts": {"fleet_cluster": plain(summarised(self.earlier, operator, run))}}),
        }

    def _preflight(self, operator: Operator, run: OperatorRun) -> None:
        operator.site.helm.check_version()
        if operator.state == "absent":
            operator.removal()
        else:
            run.preflight()


def _hardware(operator: Operator) -> set[tuple[Any, ...]]:
    return {(node.name, node.model, node.mellanox) for node in operator.nodes()}
