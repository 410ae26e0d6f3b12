# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.cluster_action import ClusterAction
from ..plugin_utils._helm.chart import check_source
from ..plugin_utils._operators.catalog import ORDER, agenda
from ..plugin_utils._operators.converge import OperatorRun
from ..plugin_utils._operators.site import Site
from ..plugin_utils._rollout.rails.clashes import refuse_for_cluster


class ActionModule(ClusterAction):
    def act(self, site: Site) -> dict[str, Any]:
        self.options({})
        site.cluster = site.cluster.dry_run
        site.earlier = {}
        site.egress.check_ca()
        refuse_for_cluster(self, site.cluster)
        operators = agenda(site)
        if site.survey.service != "openshift":
            site.helm.check_version()
            if site.chart_source and not operators and not any(node.record for node in site.survey.nodes):
                check_source(site.chart_source, site.helm, site.egress)
        # Hosts that are not prepared yet tell nothing of their hardware, and values that were given will be needed.
        awaited = [kind(site) for kind in ORDER if not any(isinstance(operator, kind) for operator in operators)]
        for operator in [*operators, *(item for item in awaited if item.values and item.state == "auto")]:
            if operator.state == "absent":
                operator.removal()
                continue
            self.secrets += operator.secrets()
            OperatorRun(operator).preflight()
            if operator.carries_nfd:
                site.earlier = {"nfd": operator.name}
        return {"changed": False, "agenda": [operator.name for operator in operators]}
