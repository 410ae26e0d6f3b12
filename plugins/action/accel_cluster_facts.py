# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.cluster_action import ClusterAction
from ..plugin_utils._operators.catalog import agenda
from ..plugin_utils._operators.site import Site


class ActionModule(ClusterAction):
    def act(self, site: Site) -> dict[str, Any]:
        again = self.options({"again": {"type": "bool", "default": False}})["again"]
        earlier = self.earlier if again else {}
        site.earlier = earlier
        done = earlier.get("operators", {})
        operators = [operator for operator in agenda(site) if operator.name not in done]
        facts = {
            "status": {"state": "verified", "hardware": site.survey.hardware},
            "operators": {},
            **earlier,
            **site.survey.facts(),
            "agenda": [operator.name for operator in operators],
            "discover_first": any(item.name == "feature_discovery" and item.state != "absent" for item in operators),
        }
        return {"changed": False, "ansible_facts": {"fleet_cluster": facts}}
