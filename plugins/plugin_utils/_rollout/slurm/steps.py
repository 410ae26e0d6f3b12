"""The steps that fit the hosts' GPUs into Slurm, as the role's tasks name them.

They run in rounds: one for each batch in which a node waits, drained, for Slurm to learn its new devices, and one for
all hosts at the end. Every host runs every step. Those of the controller are delegated to it, and done once.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ....module_utils._cabling.judge import group_of_hosts
from ....module_utils._errors import FleetError
from ....module_utils._slurm import progress
from ....module_utils._slurm.files import by_node, digest, gres_of
from ..._base.phrases import abridged
from ..._base.task import Task
from ..._config.health import Reporting, Watch
from ..._config.policy import Policy, SlurmVariables
from ..._diagnosis import cabling
from ..._saved import files
from .. import binding
from ..entries import Entry, RolloutLedger
from ..missing import shortfall
from ..table import sentence
from . import handout
from .decision import Decision

Result = dict[str, Any]
_MODULE = "accel.fleet.accel_slurm"


class SlurmSteps:
    """A failure is recorded in the host's entry, so that the run still ends with its table."""

    def __init__(self, task: Task, operation: str, held: bool) -> None:
        self.task, self.held, self.operation = task, held, operation.lower()
        self.ledger = RolloutLedger()
        self.entry = self.ledger.entry(task.host) or Entry(task.host)
        self.controller = SlurmVariables(task.variable).slurm_controller if self.entry.in_slurm else None
        self.round = f"{self.entry.schedule} {self.entry.batch}" if held else "all"
        # The user wants more than the files in the report's folder.
        self.asked = bool(self.controller) or self.entry.slurm_only

    def run(self, step: str) -> Result:
        if step == "foresee":
            return self.foresee()
        takes_part = self.entry.held if self.held else self.entry.in_slurm
        takes_part &= self.held or not self.ledger.once(f"halted {self.task.task_id}", self.ledger.halted)
        if not takes_part or (step != "survey" and not self._survey_of(self.task.host)):
            return {}
        try:
            result: Result = getattr(self, step)() or {}
        except Exception as error:  # even a bug must end in the table
            self._fail(self.task.describe(error))
            result = {}
        self.ledger.save(self.entry)
        return result

    def foresee(self) -> Result:
        """Spare a host its drain where the controller would then refuse to learn its new devices."""
        entry = self.entry
        if self.controller and entry.changes_gres(self.operation):
            try:
                self.ledger.once(f"slurm unread {self.controller}", lambda: self._ask_controller("unread"))
            except FleetError as error:
                entry.cancel_turn()
                entry.state, entry.reason = "failed", str(error)
                self.ledger.save(entry)
        return {}

    def survey(self) -> None:
        self.ledger.write("slurm_surveys", self.task.host, None)
        found = self._call("survey")
        watch = Watch(self.task.variable)
        if self.asked and found["rails"] and not self.held and self.operation != "uninstall":
            cabling.survey_host(self.task, self.ledger)
        fault = ""
        if shortfall(self.entry.accelerators, self.entry.expected):
            fault = "an accelerator is missing"
        elif self.entry.state == "failed":
            fault = "it has failed"
        found.update(
            round=self.round,
            controller=self.controller,
            held=self.held,
            fault=fault,
            interval=watch.watch_interval if watch.watch else None,
            may_restart=found["may_restart"] or not self.controller,
            has_check=found["has_check"] or bool(self.task.check_mode and watch.watch and found["lines"] != []),
        )
        self.ledger.write("slurm_surveys", self.task.host, found)

    def plan(self) -> Result:
        change, entry = self._change, self.entry
        own = self.ledger.read("slurm_plans", self.task.host)
        if own is None:
            raise FleetError(f"It is in another Slurm cluster than {self.controller}. Correct accel_slurm_controller.")
        if self.held and own["pending"]:
            raise FleetError(f"Slurm could not be told of its devices: {own['pending']}.")
        if not self.held:
            entry.remarks += own["notes"]
        if own["pending"] and self.asked:
            self._leave_pending(own["pending"])
        if own["steps"] and not self.held:
            self._hold(own["steps"])
            self.ledger.write("slurm_changes", "all", True)
        if self.task.check_mode and own["steps"]:
            entry.plan += [f"slurm: {step}" for step in own["steps"]]
            self._leave_pending("Slurm's files are to change")
        first = change["first"] == self.task.host
        return {"changed": self.task.check_mode and bool(own["steps"]), "diff": change["diff"] if first else []}

    def check(self) -> None:
        try:
            self._on_node("check")
        except FleetError:
            self.ledger.write("slurm_changes", self._key, f"{self.task.host} refused them")
            raise

    def write(self) -> Result:
        if refusal := self.ledger.read("slurm_changes", self._key):
            raise FleetError(f"Slurm's files were not changed, since {refusal}.")
        return self._on_controller("write", ours=self._change["ours"])

    def restart(self) -> Result:
        return self._on_node("write")

    def reload(self) -> Result:
        return self._on_controller("reload", ours=self._change["earlier"])

    def finish(self) -> Result:
        return self._on_node("finish")

    @property
    def _key(self) -> str:
        return f"{self.controller} {self.round} {'' if self.controller else self._survey['cluster']}"

    @property
    def _survey(self) -> Result:
        return dict(self._survey_of(self.task.host) or {})

    @property
    def _change(self) -> Result:
        return self._once("plan", self._plan)

    def _survey_of(self, host: str) -> Result | None:
        found = self.ledger.read("slurm_surveys", host)
        return found if found and found["round"] == self.round else None

    def _once(self, step: str, work: Callable[[], Result]) -> Result:
        return dict(self.ledger.once(f"slurm {step} {self._key}", work))

    def _call(self, action: str, **more: Any) -> Result:
        timeout = Policy(self.task.variable).ready_timeout
        return self.task.call_module(_MODULE, {"action": action, "timeout": timeout, **more})

    def _ask_controller(self, action: str, **more: Any) -> Result:
        try:
            return self._call(action, **more)
        except FleetError as error:
            raise FleetError(f"Slurm's controller {self.controller}: {error}") from None

    def _on_controller(self, action: str, **more: Any) -> Result:
        if not self.controller or not self._change["reloads"] or self.task.check_mode:
            return {}
        self._once(action, lambda: self._ask_controller(action, **more))
        return {"changed": True}

    def _on_node(self, action: str) -> Result:
        if not self.ledger.read("slurm_plans", self.task.host)["steps"]:
            return {}
        return {
            "changed": self._call(f"node_{action}", node=self._survey["names"][0], ours=self._change["ours"])["changed"]
        }

    def _plan(self) -> Result:
        """Decide for all hosts of this controller, and have it try the files."""
        overview = self._ask_controller("read") if self.controller else self._call("overview")
        seen = {host: each for host in self.task.batch if (each := self._survey_of(host))}
        members = {host: each for host, each in seen.items() if each["controller"] == self.controller}
        surveys = {host: each for host, each in members.items() if each["cluster"] == overview["cluster"]}
        leaves = self._leaves(list(surveys))
        surveys = {host: {**each, "leaves": leaves.get(host)} for host, each in surveys.items()}
        decision = Decision(overview, surveys, self.operation == "uninstall")
        ours = decision.ours
        reloads = bool(self.controller) and (ours != overview["ours"] or not overview["settled"])
        diff = self._ask_controller("check", ours=ours)["diff"] if reloads else []
        if not self.held and not decision.uninstalls:
            self._hand_out(decision, several=len({each["cluster"] for each in seen.values()}) > 1)
        if reloads:
            self.ledger.write("slurm_changes", f"reloaded {self.controller}", True)
        if not self.held and self.ledger.read("slurm_changes", f"reloaded {self.controller}"):
            _note_other_copies(decision)
        steps = _steps(decision, reloads) if self.controller else {}
        for host in surveys:
            own = {"steps": steps.get(host, []), "notes": decision.notes[host], "pending": decision.pending.get(host)}
            self.ledger.write("slurm_plans", host, own)
        return {"ours": ours, "earlier": overview["ours"], "reloads": reloads, "first": self.task.host, "diff": diff}

    def _leaves(self, hosts: list[str]) -> dict[str, str]:
        """Each host's group of leaves: as this run sees the cables, or else as the playbook accept last did."""
        if self.held or self.operation == "uninstall":
            return {}
        saved = files.load_if_there(files.cabling_path(Reporting(self.task.variable).report_dir), "cabling") or {}
        return {
            **group_of_hosts(saved.get("groups", [])),
            **group_of_hosts(cabling.judge_fabric(self.ledger, hosts, saved)["groups"]),
        }

    def _hand_out(self, decision: Decision, several: bool) -> None:
        """Write the lines into the report's folder, for the site to put in place.

        With a controller, that is done only where a part of the files stays the site's.
        """
        overview = decision.overview
        sites = overview["described"] or (overview["site_topology"] and decision.topology.groups)
        hosts = [host for host, survey in decision.surveys.items() if survey["lines"]]
        if not hosts or (self.controller and not sites):
            return
        folder = os.path.join(Reporting(self.task.variable).report_dir, "slurm")
        if several:
            folder = os.path.join(folder, os.path.basename(overview["cluster"]))
        home = os.path.dirname(overview["path"])
        note = f"{folder} has the lines for Slurm's files in {home}."
        if not self.controller:
            note += " Add them there, or set accel_slurm_controller to have that done."
        try:
            if not self.task.check_mode:
                handout.write(folder, decision)
        except FleetError as error:
            if self.asked:
                raise
            note = f"The lines for Slurm's files were not written. {error}"
        for host in hosts:
            decision.notes[host].insert(0, note)

    def _hold(self, steps: list[str]) -> None:
        """One host that the saved plan refuses keeps the files as they are for all."""
        try:
            binding.hold_slurm(self.task, str(self.controller), steps)
        except FleetError:
            self.ledger.halt(self.task.host, "was refused")
            raise

    def _leave_pending(self, reason: str) -> None:
        if self.entry.state == "verified":
            self.entry.state, self.entry.reason = "pending", reason
        elif self.asked:
            self.entry.remarks.append(sentence(reason[0].upper() + reason[1:]))

    def _fail(self, reason: str) -> None:
        self.ledger.write("slurm_surveys", self.task.host, None)
        if not self.asked:
            self.entry.remarks.append(f"No files for Slurm were written. {reason}")
        elif self.entry.state != "failed":
            self.entry.state, self.entry.reason = "failed", reason
        if self.held:
            self.ledger.halt(self.task.host, "failed")


def _steps(decision: Decision, reloads: bool) -> dict[str, list[str]]:
    """What is to do for each host that has anything to do."""
    ours, earlier = decision.ours, decision.overview["ours"]
    before = by_node(earlier["gres"])
    changed = {
        "topology.conf": ours["topology"] != earlier["topology"],
        "slurm.conf": ours["settings"] != earlier["settings"],
    }
    shared = [f"{name}: change" for name, differs in changed.items() if differs]
    found = {}
    for host, survey in decision.surveys.items():
        node, done = survey["names"][0], survey["progress"]
        lines, steps = decision.gres.get(node, []), list(shared)
        if lines != before.get(node, []):
            steps.append(f"Gres: set to {gres_of(lines) or 'no GPU'}")
        if done.get("slurmd", "") != progress.of_lines(lines) or "reason" in done:
            steps.append("slurmd: restart, which ends no job")
        if not steps and (reloads or survey["files"] != digest(ours)):
            steps.append("its files: bring in line with the controller's")
        if steps:
            found[host] = steps
    return found


def _note_other_copies(decision: Decision) -> None:
    overview = decision.overview
    here = {node for survey in decision.surveys.values() for node in survey["names"]} | {overview["primary"]}
    others = [] if overview["configless"] else [node for node in decision.nodes if node not in here]
    if overview["backups"]:
        others.append("the backup controller")
    if others:
        home, names = os.path.dirname(overview["path"]), abridged(others, 10, ", ")
        for host in decision.surveys:
            decision.notes[host].append(f"Unless {home} is shared, copy its files to {names} and any login node.")
