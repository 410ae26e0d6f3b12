# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Check a host, with the vendor data and the user's expectations that only the controller has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._health.findings import accept, status_of, worst_first
from ..module_utils._health.options import OPTIONS
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.ledger import Ledger
from ..plugin_utils._config.advisories import VersionVariables
from ..plugin_utils._config.health import Health
from ..plugin_utils._diagnosis.knowledge import knowledge
from ..plugin_utils._monitoring.drift import read_drift
from ..plugin_utils._report import snapshot


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        # Paths are the node's, and must not be expanded here.
        options = self.options({**OPTIONS, "root": {"type": "str"}, "nvidia_smi": {"type": "str"}})
        health = Health.of_options(options, self.variable).checked()
        arguments = {
            "root": options["root"],
            "nvidia_smi": health.nvidia_smi,
            "timeout": health.timeout,
            "expect": health.expect,
            "ignore": health.ignore,
            "since": Ledger().read("counters", self.host) if options["since"] is None else options["since"],
            "keep_counters": options["keep_counters"],
            "knowledge": knowledge(),
        }
        result = self.run_module("accel.fleet.accel_health", arguments)
        if "findings" not in result:
            return dict(result)
        findings = result["findings"]
        if options["drift"] and "drift" not in health.ignore and result["counts"]["bus"]:
            offers = options["offers"] and VersionVariables(self.variable).offers
            drift = read_drift(self, options["root"], findings, offers)
            findings = [*findings, *drift.pop("findings")]
            result.update(drift)
        findings = worst_first(accept(findings, health.ignore))
        return {**result, "findings": findings, "status": status_of(findings)}

    def remember(self, result: Mapping[str, Any]) -> None:
        snapshot.remember_host(self.host, result)
