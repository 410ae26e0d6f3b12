# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Run the smoke and bandwidth tests on one cluster."""

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.waiting import abridged
from ..plugin_utils._config.health import Reporting
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._report import files
from ..plugin_utils._validate.options import OPTIONS, parse
from ..plugin_utils._validate.validation import problems, select, summary, validate, with_earlier


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.check_names()
        registry = Settings(self.variable).registry or ""
        options = {**parse(self.options(OPTIONS)), "registry": registry}
        cluster = Cluster.named(self)
        if self.check_mode:
            groups = select(cluster, options)[0]
            return self.told([f"would test {group.name}: {abridged(group.nodes, 8, ', ')}" for group in groups])
        path = files.validation_path(Reporting(self.variable).report_dir, self.host)
        earlier = files.load_validation(path) or {"nodes": {}}
        # A folder that can't be written is refused now, and not after an hour of tests.
        files.check_writable(path)
        result = validate(cluster, options, self.progress)
        files.save(path, files.stamped("validation", with_earlier(result, earlier)))
        told = self.told(summary(result))
        if found := problems(result):
            raise FleetError(abridged(found, 10, "\n"), path=path)
        return {**told, "path": path}

    def told(self, lines: list[str]) -> dict[str, Any]:
        for line in lines:
            self.progress(line)
        return {"changed": False, "lines": lines}
