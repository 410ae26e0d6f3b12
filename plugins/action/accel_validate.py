# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Run the smoke and bandwidth tests on one cluster."""

from __future__ import annotations

from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.phrases import abridged
from ..plugin_utils._validate.in_cluster import validate_cluster
from ..plugin_utils._validate.options import OPTIONS, parse
from ..plugin_utils._validate.validation import problems


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        self.check_names()
        result = validate_cluster(self, parse(self.options(OPTIONS)))
        for line in result["lines"]:
            self.remark(line)
        if "path" in result and (found := problems(result)):
            raise FleetError(abridged(found, 10, "\n"), path=result["path"])
        return {"changed": False, **{key: result[key] for key in ("lines", "path") if key in result}}
