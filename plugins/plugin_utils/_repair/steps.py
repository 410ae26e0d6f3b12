"""The steps of a repair, as the playbook's tasks name them."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._shares import portion
from ...module_utils._slurm.client import IN_REPAIR
from .._base.ledger import Ledger
from .._base.task import Task, Unreachable
from .._base.waiting import WaitTimeout, wait_for
from .._config.acceptance import Acceptance
from .._config.health import Health, Reporting
from .._config.policy import Policy
from .._config.repair import Repair
from .._config.settings import Settings
from .._diagnosis import remedies
from .._diagnosis.history import Case
from .._disruption.errors import Deferred, Dispossessed, check_alive
from .._disruption.outages import is_control_plane
from .._disruption.schedulers.base import TaskShell, said
from .._disruption.schedulers.hook import load_hook
from .._disruption.schedulers.slurm import RUN, one_line
from .._kube.client import ApiError
from .._rollout import table
from .._saved import files
from .._validate import retest
from . import cases, decision, triage
from .decision import Act, RepairDecision
from .server import Candidate, Server
from .turn import NeedsAPerson, RepairTurn

Result = dict[str, Any]
PENDING, HANDED_OVER, LEFT_ALONE, FAILED = "pending", "handed over", "left alone", "failed"
# The row of a node that this run has handed over.
_JUST_NOW = "just handed over"


class RepairSteps:
    """One method for each step of accel_repair.

    A node's trouble goes into its row and is not raised, so that the others go on.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.ledger = task, Ledger()

    def check(self) -> Result:
        """Refuse bad variables before anything changes."""
        task = self.task
        task.check_names()
        load_hook(Policy(task.variable).checked())
        for group in (Repair, Health):
            group(task.variable).checked()
        Acceptance.bmc.read(task.variable(Acceptance.bmc.name))
        Settings.reboot.read(task.variable(Settings.reboot.name))
        retest.options_of(task.variable)
        if not task.check_mode:
            files.check_writable(files.validation_path(Reporting(task.variable).report_dir, None))
        return {}

    def look(self) -> Result:
        try:
            seen = triage.look(self.task)
        except FleetError as error:
            seen = {"error": str(error)}
        self.ledger.write("repair_looks", self.task.host, seen)
        return {}

    def choose(self) -> Result:
        """Find the candidates. Runs on one host only."""
        sorter = triage.Triage(self.task)
        owners: dict[str, list[str]] = defaultdict(list)
        names = {name for each in sorter.machines for name in (each.name, each.node.get("name"))}
        names |= {*self.task.group("accel_nodes")}
        if unknown := [name for name in Repair(self.task.variable).repaired if name not in names]:
            raise FleetError(f"accel_repaired names {unknown[0]}, which is no host and no Node of this run.")
        for candidate in sorter.candidates():
            self._save(candidate)
            owners[candidate.owner] += [] if candidate.state else [candidate.key]
        self.ledger.write("repair", "keys", owners)
        self.ledger.write("repair", "owners", [owner for owner, keys in owners.items() if keys])
        self.ledger.write("repair", "fleet", sorter.fleet)
        return {}

    def examine(self) -> Result:
        """Decide for each of this host's candidates, and change nothing."""
        return self._each(self._examine)

    def count(self) -> Result:
        """Stop everything if too many have failed. Runs on one host only."""
        rows = self._all()
        failed = [each.name for each in rows if each.faulty and each.act in (Act.MEND, Act.HAND_OVER)]
        share, fleet = Repair(self.task.variable).repair_max_failed, self.ledger.read("repair", "fleet")
        if why := decision.objection(failed, sum(each.act == Act.KEEP for each in rows), fleet, share):
            self.ledger.write("repair", "objection", why)
        if why or self.task.check_mode:
            self.ledger.write("repair", "owners", [])
        return {}

    def hold(self) -> Result:
        """Stop new work on each failed node, and collect its evidence."""
        return self._each(self._hold)

    def arrange(self) -> Result:
        """Order the turns: those that a killed run has begun, then idle nodes, then the rest. Runs on one host only."""
        turns = [each for each in self._all() if each.act == Act.MEND and not each.blocker]
        groups, forks = defaultdict(list), int(self.task.variable("ansible_forks", 5))
        for each in sorted(turns, key=lambda each: (not each.resumes, each.waits)):
            groups[not each.resumes, each.waits, each.cluster, min(forks, each.budget)].append(each.owner)
        batches: list[list[str]] = []
        for (*_kind, width), owners in groups.items() if self.ledger.read("repair", "owners") else ():
            # A cluster's Nodes without SSH are all one task's.
            fresh = [owner for owner in dict.fromkeys(owners) if not any(owner in batch for batch in batches)]
            batches += [fresh[start : start + width] for start in range(0, len(fresh), width)]
        self.ledger.write("batches", "", batches)
        return {}

    def mend(self) -> Result:
        return self._each(self._mend)

    def relay(self) -> Result:
        """Give Slurm the reasons of hosts that are down, where it still has those of their repair."""
        slurm, shell = self.ledger.read("health", self.task.host)["facts"]["slurm"], TaskShell(self.task)

        def run(*command: str) -> str:
            outcome = shell.shell(RUN, slurm["programs"] or "", slurm["config"] or "", "", *command)
            if outcome["rc"]:
                raise FleetError(f"`{command[0]}` failed: {said(outcome)}")
            return str(outcome["stdout"]).strip()

        for each in (each for each in self.ledger.values("repair_relays") if each["peer"] == self.task.host):
            for node in each["nodes"]:
                if run("sinfo", "--all", "--noheader", f"--nodes={node}", "--format=%E").startswith(IN_REPAIR):
                    run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={one_line(each['reason'])}")
        return {"changed": True}

    def table(self) -> Result:
        """Print the table, and fail if a person is needed. Runs on one host only."""
        shown = [each for each in self._all() if each.state]
        rows = {each.name: {field: str(getattr(each, field)) for field in table.FIELDS} for each in shown}
        objection, fleet = self.ledger.read("repair", "objection"), self.ledger.read("repair", "fleet")
        self.task.say(f"\n{table.render(rows)}\n" if rows else f"\nNo node needs a repair, of {fleet}.\n")
        alarming = {FAILED, _JUST_NOW, *([PENDING] if Policy(self.task.variable).fail_on_pending else [])}
        if objection:
            return {"rows": rows, "failed": True, "msg": f"Nothing was changed. {objection}"}
        if names := [each.name for each in shown if each.state in alarming]:
            return {
                "rows": rows,
                "failed": True,
                "msg": f"A person is needed for {', '.join(names)}: the table says why.",
            }
        return {"rows": rows}

    def _examine(self, server: Server) -> None:
        candidate = server.candidate
        candidate.budget = max(1, portion(server.policy.max_unavailable, candidate.fleet))
        if candidate.down_since is not None:
            self._would(candidate, f"bring it back: it has been down since its {candidate.down_in}")
        else:
            server.look()
            self._decide(server)

    def _decide(self, server: Server) -> tuple[RepairDecision, bool]:
        """Decide, and fill the row in for a run that does no more. Also returns whether the history has changed."""
        candidate, reviewed = server.candidate, decision.review(server.situation(), int(time.time()))
        now = server.situation()
        decided = decision.decide(now)
        candidate.act, candidate.faulty = decided.act, bool(now.faults)
        candidate.resumes = server.scheduler.is_in_repair()
        faults = f", for {remedies.in_words(now.faults)}" if now.faults else ""
        if decided.act is Act.MEND:
            self._would(candidate, f"{decided.text}{faults}")
        elif decided.act is Act.HAND_OVER:
            self._would(candidate, f"hand it over, since {decided.text}{faults}")
        elif decided.act is Act.KEEP:
            candidate.state, candidate.reason = HANDED_OVER, decided.text
        else:
            candidate.state, candidate.reason = (
                LEFT_ALONE if now.faults or now.case else "",
                ". ".join(filter(None, [decided.text, remedies.in_words(now.faults)])),
            )
        return decided, reviewed

    def _would(self, candidate: Candidate, text: str) -> None:
        because = f". Withheld: {candidate.blocker}" if candidate.blocker else ""
        candidate.state, candidate.reason = PENDING, f"would {text}{because}"

    def _hold(self, server: Server) -> None:
        candidate = server.candidate
        if candidate.down_since is not None or candidate.act in ("", Act.LEAVE):
            return
        if candidate.blocker:
            server.look()
            if candidate.faulty and candidate.act != Act.KEEP:
                self._remark(candidate, cases.collect(server, server.faults))
            return
        with self._claimed(server, turn=False):
            server.look()
            (decided, reviewed), faults = self._decide(server), server.faults
            if reviewed:
                server.save()
            if decided.act in (Act.MEND, Act.HAND_OVER):
                case = server.history.current or self._open_case(server)
                if faults and not case.collected:
                    server.scheduler.set_aside(f"waits for repair: {remedies.in_words(faults)}")
                    server.tell("RepairStarted", f"takes no new work: {remedies.in_words(faults)}", warning=True)
                    if lacking := cases.collect(server, faults):
                        server.tell("RepairStarted", f"has no evidence: {lacking}", warning=True)
                    case.collected = True
                    server.save()
                elif not (candidate.resumes or server.scheduler.is_set_aside()):
                    server.scheduler.set_aside(f"waits for repair: {remedies.in_words(case.faults)}")
                candidate.waits = bool(server.scheduler.protected_work())
            if decided.act is Act.HAND_OVER:
                self._hand_over(server, NeedsAPerson(decided.text, faults, awaits_reboot=not server.health))
            elif decided.act is Act.KEEP:
                self._remark(candidate, cases.notify(server, decided.text))

    def _open_case(self, server: Server) -> Case:
        try:
            return cases.open_case(server, server.faults)
        except (Dispossessed, Unreachable, ApiError):
            raise
        except FleetError as error:
            faults = remedies.in_words(server.faults)
            if not server.scheduler.is_set_aside():
                server.scheduler.set_aside(f"waits for repair: {faults}")
            raise FleetError(f"{error} It is set aside, for {faults}") from None

    def _mend(self, server: Server) -> None:
        candidate = server.candidate
        if candidate.act != Act.MEND or candidate.blocker:
            return
        down = candidate.down_since is not None
        server.look(down)
        if not candidate.resumes:
            self._await_work(server)
        with self._claimed(server, turn=True):
            server.look(down)
            if not down and (self._decide(server)[0].act is not Act.MEND or not server.history.current):
                return
            try:
                candidate.state, candidate.reason = "repaired", RepairTurn(server).run()
            except NeedsAPerson as stop:
                self._hand_over(server, stop)

    def _await_work(self, server: Server) -> None:
        """A node that takes no new work waits for its jobs outside the budget. All nodes of a run share one wait."""
        until = self.ledger.once("the repair's patience", lambda: time.time() + server.policy.protected_timeout)
        was_aside = server.scheduler.is_set_aside()

        def work() -> list[str]:
            check_alive()
            if was_aside and not server.scheduler.is_set_aside():
                raise Deferred("Someone has returned it to service. The next run sets it aside if its fault stays.")
            return server.scheduler.protected_work()

        try:
            wait_for("its work to end", work, max(0, round(until - time.time())), server.progress)
        except WaitTimeout as error:
            raise Deferred(f"{error} It takes no new work, and a later run goes on.") from None

    def _hand_over(self, server: Server, stop: NeedsAPerson) -> None:
        candidate = server.candidate
        candidate.reason = cases.hand_over(server, stop.faults, str(stop), stop.awaits_reboot)
        candidate.act, candidate.state = Act.KEEP, _JUST_NOW
        self._remark(candidate, cases.notify(server, candidate.reason))

    def _remark(self, candidate: Candidate, text: str) -> None:
        candidate.reason = f"{table.sentence(candidate.reason)} {text}" if text else candidate.reason

    @contextmanager
    def _claimed(self, server: Server, turn: bool) -> Iterator[None]:
        """Keep other runs off the machine. Only a `turn` takes a place in the budget."""
        candidate = server.candidate
        if not candidate.node:
            server.confirm = server.confirm_history
            yield
            return
        purpose = "control-plane" if server.node and is_control_plane(server.node) else "disrupt"
        if turn:
            try:
                server.gate.claim({candidate.node: purpose}, candidate.budget)
            except FleetError as error:
                raise Deferred(str(error)) from None
        lease = (
            server.gate.turn(candidate.node, purpose, candidate.budget)
            if turn
            else server.gate.exclusively(candidate.node)
        )
        with lease as server.confirm:
            yield

    def _each(self, work: Callable[[Server], None]) -> Result:
        changed = False
        for key in self.ledger.read("repair", "keys")[self.task.host]:
            candidate = Candidate(**self.ledger.read("repair_rows", key))
            server = Server(self.task, candidate)
            try:
                work(server)
            except Exception as error:  # even a bug must end in the table
                candidate.act, candidate.state = "", PENDING if isinstance(error, Deferred) else FAILED
                candidate.reason = self.task.describe(error)
            self._save(candidate)
            changed |= server.changed
        return {"changed": changed}

    def _save(self, candidate: Candidate) -> None:
        self.ledger.write("repair_rows", candidate.key, asdict(candidate))

    def _all(self) -> list[Candidate]:
        return sorted((Candidate(**each) for each in self.ledger.values("repair_rows")), key=lambda each: each.name)
