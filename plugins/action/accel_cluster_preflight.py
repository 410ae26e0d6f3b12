from __future__ import annotations

from typing import Any

from ..plugin_utils._operators.action import ClusterAction
from ..plugin_utils._operators.catalog import agenda
from ..plugin_utils._operators.converge import Run
from ..plugin_utils._operators.site import Site


class ActionModule(ClusterAction):
    def act(self, site: Site) -> dict[str, Any]:
        self.options({})
        site.cluster = site.cluster.rehearsal
        site.earlier = {}
        operators = agenda(site)
        if site.survey.service != "openshift":
            site.helm.version  # noqa: B018
        for operator in operators:
            if operator.state == "absent":
                operator.removal()
                continue
            self.secrets += operator.secrets()
            Run(operator).rehearse()
            if operator.carries_nfd:
                site.earlier = {"nfd": operator.name}
        return {"changed": False, "agenda": [operator.name for operator in operators]}
