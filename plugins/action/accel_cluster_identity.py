# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Choose the hosts that can vouch for a cluster, or judge what they said."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._rollout.identity import QUESTION, Identity


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        answers = self.options({"answers": {"type": "list", "elements": "dict"}})["answers"]
        identity = Identity(self)
        if answers is not None:
            identity.judge(answers)
            return {"changed": False}
        return {"changed": False, "hosts": identity.witnesses(), "question": QUESTION}
