# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..module_utils._errors import FleetError
from ..module_utils._facts.shapes import Facts
from ..plugin_utils._ansible.cluster_action import ClusterAction
from ..plugin_utils._base.ledger import Ledger
from ..plugin_utils._base.nested import plain
from ..plugin_utils._config.health import Reporting
from ..plugin_utils._config.policy import Policy
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._kube.record import NodeRecord, record_patch
from ..plugin_utils._mirror.clusters import cluster_needs
from ..plugin_utils._mirror.forms import combined, forms
from ..plugin_utils._mirror.hosts import host_needs, recipe_of
from ..plugin_utils._operators.site import Site
from ..plugin_utils._recipe.resolve import Recipe
from ..plugin_utils._recipe.resolve import summary as recipe_summary
from ..plugin_utils._rollout.machine import Machine
from ..plugin_utils._rollout.matching import match
from ..plugin_utils._rollout.owners import recorded_owners
from ..plugin_utils._rollout.status import host_record
from ..plugin_utils._rollout.survey import survey
from ..plugin_utils._saved import files


class ActionModule(ClusterAction):
    step = ""

    def perform(self) -> dict[str, Any]:
        steps = {"host": self._host, "cluster": super().perform, "write": self._write}
        self.step = self.options({"step": {"type": "str", "required": True, "choices": list(steps)}})["step"]
        return {"changed": False, **steps[self.step]()}

    def remember(self, result: Mapping[str, Any]) -> None:
        if self.step != "write":
            Ledger().write("mirror", self.host, plain(result.get("needs", {"gaps": [result.get("msg")]})))

    def act(self, site: Site) -> dict[str, Any]:
        return {"needs": self.hidden(cluster_needs(site))}

    def _host(self) -> dict[str, Any]:
        settings = Settings.parse(self.variables("accel_"))
        facts = self._facts(settings)
        recipe = recipe_of(facts, settings, recorded_owners=recorded_owners(self, facts))
        Ledger().write("planned_record", self.host, self._record(facts, recipe))
        return {"needs": host_needs(facts, recipe, settings.kernel)}

    def _facts(self, settings: Settings) -> Facts:
        found = self.run_module("accel.fleet.accel_facts", {"engine": settings.engine})
        machine = Machine(self)
        if found.get("failed") and machine.find_python(install=False):
            self.use_python(str(machine.python))
            found = self.run_module("accel.fleet.accel_facts", {"engine": settings.engine})
        if found.get("failed"):
            raise FleetError(str(found.get("msg")))
        return found["ansible_facts"]["accel"]

    def _record(self, facts: Facts, recipe: Recipe) -> dict[str, Any]:
        """What the nodes playbook will leave on the host's Node. The cluster's operators follow from that."""
        target = Cluster.target_of(self)
        if not (target and facts["accelerators"] and facts["kubelet"]["present"]):
            return {}
        node = match(survey(self, target), facts, self.host, Policy(self.variable).node_name)
        record: NodeRecord = {**host_record(facts, {**recipe_summary(recipe), "versions": {}}), "state": "verified"}
        return {"name": node["metadata"]["name"], **(record_patch({"metadata": {}}, record) or {})["metadata"]}

    def _write(self) -> dict[str, Any]:
        needs, asked = {}, set(self.play_hosts)
        for name in [*self.group("accel_nodes"), *self.group("accel_clusters")]:
            # What --limit has left out has no result.
            found = Ledger().read("mirror", name)
            if found or name in asked:
                needs[name] = found or {"gaps": [Ledger().why_unasked(name)]}
        whole = combined(needs)
        folder = os.path.join(Reporting(self.variable).report_dir, "mirror")
        for name, text in forms(whole).items():
            files.save(os.path.join(folder, name), text)
        counts = {part: len(whole[part]) for part in whole if part not in ("notes", "gaps")}
        told = ", ".join(f"{part} {count}" for part, count in counts.items())
        self.say("\n".join([*(f"Note: {note}" for note in whole["notes"]), f"Listed in {folder}: {told}"]))
        if whole["gaps"]:
            raise FleetError("\n".join(["The list is not complete.", *whole["gaps"][:20]]), path=folder)
        return {"path": folder, "counts": counts}
