# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Read the capacity and use of a cluster's pools and teams."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.ledger import Ledger
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._pools.section import report_section
from ..plugin_utils._pools.usage import read_usage


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.options({})
        usage = read_usage(Cluster.named(self))
        Ledger().write("report_sections", self.host, [report_section(usage)] if usage else [])
        return {"changed": False, "usage": usage}
