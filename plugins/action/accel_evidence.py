"""Collect a host's evidence, with the summary that the controller makes of its health."""

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..module_utils._health.findings import NOTE
from ..module_utils._remedy.options import EVIDENCE_OPTIONS
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.inputs import seconds, whole_number
from ..plugin_utils._repair import evidence, summary


class ActionModule(FleetAction):
    def perform(self) -> dict[str, Any]:
        # Paths are the node's, and must not be expanded here.
        given = self.options({key: {**spec, "type": "str"} for key, spec in EVIDENCE_OPTIONS.items()})
        options = {
            "root": given["root"],
            "dest": given["dest"],
            "timeout": seconds("timeout", given["timeout"], 1),
            "max_size": whole_number("max_size", given["max_size"], 1, 1024),
        }
        health = self.run_other(
            "accel.fleet.accel_health", {"root": given["root"], "keep_counters": False}, self.check_mode
        )
        if "findings" not in health:
            raise FleetError(f"The health check did not run: {health.get('msg')}")
        faults = [item for item in health["findings"] if item["severity"] != NOTE]
        page = summary.of_host(self.host, health, faults)
        return {**evidence.on_host(self, health, faults, page, options), "summary": page}
