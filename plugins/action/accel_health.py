# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Check a host, with the vendor data and the user's expectations that only the controller has."""

from __future__ import annotations

from typing import Any

from ..module_utils._health.findings import accept, status_of, worst_first
from ..module_utils._health.options import OPTIONS
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.inputs import is_unset, seconds
from ..plugin_utils._diagnosis.inputs import expectations, ignored_checks, knowledge
from ..plugin_utils._monitoring.drift import read_drift


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        # Paths are the node's, and must not be expanded here.
        options = self.options({**OPTIONS, "root": {"type": "str"}, "nvidia_smi": {"type": "str"}})

        def setting(name: str, default: Any = None) -> Any:
            value = self.variable(f"accel_health_{name}") if options[name] is None else options[name]
            return default if is_unset(value) else value

        ignored = ignored_checks(setting("ignore"))
        arguments = {
            "root": options["root"],
            "nvidia_smi": setting("nvidia_smi"),
            "timeout": seconds("accel_health_timeout", setting("timeout", 30), 1),
            "expect": expectations(setting("expect")),
            "knowledge": knowledge(),
        }
        result = self.run_module("accel.fleet.accel_health", arguments)
        if "findings" not in result:
            return dict(result)
        findings = result["findings"]
        if options["drift"] and "drift" not in ignored and result["counts"]["bus"]:
            drift = read_drift(self, options["root"], findings)
            findings = [*findings, *drift.pop("findings")]
            result.update(drift)
        findings = worst_first(accept(findings, ignored))
        return {**result, "findings": findings, "status": status_of(findings)}
