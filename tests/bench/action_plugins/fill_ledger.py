"""Put a snapshot's hosts and clusters in the run's ledger, as the survey does."""

import json
from pathlib import Path

from ansible.plugins.action import ActionBase
from ansible_collections.accel.fleet.plugins.plugin_utils._base.ledger import Ledger


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        snapshot = json.loads(Path(self._task.args["snapshot"]).read_text())
        for section, part in (("health", "hosts"), ("cluster_health", "clusters")):
            for name, seen in snapshot[part].items():
                Ledger().write(section, name, seen)
        return {"changed": False}
