# Copyright: The accel.fleet maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

"""Carry out one cluster's or one Slurm node's share of the fleet's quarantine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._errors import FleetError
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._base.ledger import Ledger
from ..plugin_utils._base.phrases import abridged
from ..plugin_utils._config.health import Reporting
from ..plugin_utils._diagnosis.fleet import MachineHealth, machines
from ..plugin_utils._kube.client import Cluster
from ..plugin_utils._kube.quarantine import write as write_quarantine
from ..plugin_utils._monitoring import quarantine, quarantine_in_slurm
from ..plugin_utils._report.snapshot import take


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self) -> dict[str, Any]:
        reporting = Reporting(self.variable)
        if reporting.quarantine is False:
            return {"changed": False, "skipped": True}
        options = self.options({"max": {"type": "str"}, "slurm": {"type": "bool", "default": False}})
        maximum = options["max"] or reporting.quarantine_max
        if options["slurm"]:
            return {"changed": False, **quarantine_in_slurm.carry_out(self, self._whole_snapshot, maximum)}
        plan = quarantine.plan(machines(self._whole_snapshot()), maximum)
        cluster, here = Cluster.named(self), self.host

        def ours(fleet: list[MachineHealth]) -> dict[str, MachineHealth]:
            return {machine.node["name"]: machine for machine in fleet if machine.cluster == here}

        tainted = ours([each for each in plan.taint if each.node.get("quarantine") is None])
        released, withheld = ours([each for each in plan.release if each.node.get("quarantine")]), ours(plan.withheld)
        marks = {**dict.fromkeys(released), **{name: quarantine.mark_of(each) for name, each in tainted.items()}}
        for name, mark in marks.items():
            write_quarantine(cluster, name, mark)
            self.remark(f"quarantine {name}: {mark['reason']}" if mark else f"release {name}")
        kept = {machine.node["name"]: reason for machine, reason in plan.kept if machine.cluster == here}
        for name, reason in kept.items():
            self.remark(f"{name} stays in quarantine: {reason}")
        if withheld:
            self.warn(
                f"{abridged(list(withheld), 10, ', ')} failed and stay schedulable, since at most {plan.cap} of the "
                "fleet may be in quarantine. Check that the finding is right, then raise accel_quarantine_max."
            )
        return {
            "changed": bool(marks),
            "tainted": list(tainted),
            "released": list(released),
            "withheld": list(withheld),
            "kept": kept,
            "marks": {} if self.check_mode else marks,
        }

    def _whole_snapshot(self) -> dict[str, Any]:
        self.check_names([*self.group("accel_nodes"), *self.group("accel_clusters")])
        snapshot = take(self, Reporting(self.variable).report_dir if self._task.args.get("slurm") else None)
        seen = [name for name, cluster in snapshot["clusters"].items() if "nodes" in cluster]
        unseen = [name for name in self.group("accel_clusters") if name not in seen]
        if unseen or not (seen or self._task.args.get("slurm")):
            raise FleetError(
                f"The cap on quarantine is fleet-wide, and {abridged(unseen, 5, ', ') or 'no cluster'} could not be "
                "counted, so no taint was changed. Run the playbook report with every cluster in reach."
            )
        return snapshot

    def remember(self, result: Mapping[str, Any]) -> None:
        Ledger().write("quarantine", self.host, result.get("marks"))
