# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Write the report and the snapshot on the controller."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._advisories.advisories import Advisories
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._config.health import Reporting
from ..plugin_utils._report import changes, model, omissions, page, snapshot
from ..plugin_utils._saved import files

OPTIONS = {"dest": {"type": "str"}, "snapshot": {"type": "str"}, "validating": {"type": "bool", "default": False}}


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.check_names(self.play_hosts)
        options = self.options(OPTIONS)
        folder = files.folder_of(options["dest"] or Reporting(self.variable).report_dir)
        advisories, inventory = Advisories.of(self.variable), self.variable("ansible_inventory_sources", [])
        if options["snapshot"]:
            report = {**_from_file(options["snapshot"], advisories), "not_done": []}
        else:
            seen = snapshot.take(self, folder)
            if not seen["hosts"] and not seen["clusters"]:
                raise FleetError("No host or cluster was surveyed. Run the playbook report, or name a snapshot.")
            # A snapshot that is absent or can't be read only leaves nothing to compare with.
            with suppress(FleetError):
                seen["before"] = changes.outline(_from_file(folder, advisories))
            files.save(os.path.join(folder, "snapshot.json"), seen)
            report = model.build(seen, advisories, [str(source) for source in inventory if os.path.exists(source)])
            report["not_done"] = omissions.of_validation(report, seen) if options["validating"] else []
        if self._quarantine_asked():
            report["not_done"] += omissions.of_quarantine(report, surveyed=not options["snapshot"])
        path = os.path.join(folder, "report.html")
        files.save(os.path.join(folder, "report.json"), report)
        files.save(path, page.render(report))
        lines = [*model.headlines(report), *(f"Not done: {text}" for text in report["not_done"]), f"Report: {path}"]
        self.say("\n".join(lines))
        return {"changed": False, "path": path, "summary": report["summary"], "lines": lines}

    def _quarantine_asked(self) -> bool:
        try:
            return bool(Reporting(self.variable).quarantine)
        except FleetError:
            return True  # A bad value fails the cluster's task, and must not cost the report.


def _from_file(path: str, advisories: Advisories) -> dict[str, Any]:
    try:
        return model.build(snapshot.read(path), advisories)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise FleetError(
            f"The snapshot {path} is damaged ({error!r}). The playbook report writes a new one."
        ) from error
