"""One node's turn: drain, the least remedy, the next if that fails, a retest, and its return.

It is one task so that one process renews the Lease throughout. Each remedy is stored before it begins, so a run that is
killed is finished by the next.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from ...module_utils._errors import FleetError
from ...module_utils._health.findings import FAILED, UNKNOWN, Finding
from ...module_utils._program import CHECK
from .._base.task import Unreachable
from .._base.waiting import WaitTimeout, wait_for
from .._config.acceptance import Acceptance
from .._config.health import Reporting
from .._diagnosis import remedies
from .._diagnosis.history import HANDED_OVER, REPAIRED, SERVICED, Case, RemedyStep
from .._diagnosis.remedies import PERSON, POWER_CYCLE, REBOOT, RESET, RESTART
from .._disruption.errors import Deferred, Dispossessed, check_alive
from .._disruption.gate import confirm_patiently
from .._kube.client import ApiError
from .._saved import files
from .._validate import retest
from . import cases, evidence, operands, power
from .server import Server

DONE, HUNG = "done", "hung"


class NeedsAPerson(FleetError):
    def __init__(self, why: str, faults: Sequence[Finding] = (), awaits_reboot: bool = False) -> None:
        super().__init__(why)
        self.faults, self.awaits_reboot = faults, awaits_reboot


class RepairTurn:
    """Takes one machine through its remedies. The server has been looked at, and has a case unless it is down."""

    def __init__(self, server: Server) -> None:
        self.server, self.policy = server, server.policy
        self.identity = {**evidence.Folder(server.task, server.name).machine()} | {
            key: value for key, value in server.identity().items() if value
        }

    @property
    def case(self) -> Case:
        if (case := self.server.history.current) is None:
            raise FleetError("Its history has been removed during the repair. Run it again.")
        return case

    def run(self) -> str:
        """Repair the machine.

        Returns what has mended it. Any error but a lost host or claim leaves it set aside, outside the budget.
        """
        server = self.server
        try:
            if server.candidate.down_since is not None:
                self._revive()
            self._take_out()
            try:
                return self._mend()
            except WaitTimeout as error:
                raise NeedsAPerson(str(error).rstrip(".")) from None
        except (Dispossessed, Unreachable, ApiError, NeedsAPerson):
            raise
        except FleetError as error:
            server.confirm()
            case = server.history.current
            faults = remedies.in_words(case.faults if case else ()) or "its retest"
            server.scheduler.set_aside(f"waits for repair: {faults}. {error}")
            server.tell("RepairWaiting", f"waits: {error}", warning=True)
            kind = Deferred if isinstance(error, Deferred) else FleetError
            raise kind(f"{error} It is set aside, for {faults}") from None

    def _take_out(self) -> None:
        server = self.server
        server.save()
        self._let_operands_back()
        server.tell("RepairDraining", "draining for the repair")
        try:
            server.scheduler.take_out(server.sight())
        except WaitTimeout as error:
            raise Deferred(str(error)) from None

    def _mend(self) -> str:
        server = self.server
        if self.case.steps and not (step := self.case.steps[-1]).outcome:
            if step.boot_id == server.boot_id:
                self._apply(step, server.faults)
            step.outcome = step.outcome or DONE
        while faults := self._settled() or self._retest() or self._settled():
            if self.case.state == HANDED_OVER:
                self.case.state, self.case.ended = SERVICED, int(time.time())
                cases.open_case(server, faults)
            choice = remedies.choose(faults, self.case.steps, server.means, server.attempts_left)
            # The vendor needs the fault that has outlasted the remedies, and the idle node can give a diagnostic.
            if not self.case.collected or (choice.remedy == PERSON and self.case.steps):
                cases.collect(server, faults)
                self.case.collected = True
            if choice.remedy == PERSON:
                raise NeedsAPerson(choice.why, faults, awaits_reboot=not server.health)
            self._confirm()
            self.case.steps.append(RemedyStep(choice.remedy, int(time.time()), server.boot_id))
            server.save()
            self._apply(self.case.steps[-1], faults)
        return self._return()

    def _confirm(self) -> None:
        """Raise unless the node is still out, and ours."""
        server = self.server
        confirm_patiently(server.confirm, self.policy.ready_timeout, server.progress)
        server.scheduler.confirm_out()
        if another := server.scheduler.taken_by_another():
            raise Deferred(another)

    def _confirm_idle(self) -> None:
        """A test would compete with work that has come to the node, or wait behind it."""
        self.server.confirm()
        if self.server.scheduler.is_in_repair() and self.server.scheduler.takes_work():
            raise Deferred("Someone has returned it to service during its retest.")

    def _apply(self, step: RemedyStep, faults: Sequence[Finding]) -> None:
        server = self.server
        server.scheduler.refuse_if_busy(server.sight())
        if step.remedy in (REBOOT, POWER_CYCLE):
            server.scheduler.confirm_reboot()
        self._confirm()
        server.scheduler.announce(step.remedy)
        server.tell("RepairRemedy", f"{step.remedy}, for {remedies.in_words(faults or self.case.faults)}")
        try:
            if step.remedy == RESTART:
                server.remedy(RESTART, units=remedies.units_for(faults))
            elif step.remedy == RESET:
                self._reset()
            else:
                self._restart_the_machine(step)
            step.outcome = step.outcome or DONE
        except (Dispossessed, Unreachable, ApiError, NeedsAPerson, Deferred):
            raise
        except FleetError as error:
            step.outcome, step.counts = f"refused: {error}"[:200], False
            server.tell("RepairRemedy", f"the {step.remedy} was refused: {error}", warning=True)
        confirm_patiently(server.confirm, self.policy.ready_timeout, server.progress)
        server.save()

    def _reset(self) -> None:
        server = self.server
        try:
            if server.node:
                operands.pause(server.gate, server.node["metadata"]["name"])
            server.remedy(RESET, ignore=list(self.policy.drain_ignore))
        finally:
            self._let_operands_back()

    def _let_operands_back(self) -> None:
        if self.server.node:
            operands.resume(self.server.gate, self.server.node["metadata"]["name"])

    def _restart_the_machine(self, step: RemedyStep) -> None:
        server = self.server
        if step.remedy == POWER_CYCLE:
            server.machine.shell("timeout 60 sync")
            self._cycle(step.boot_id, may_be_off=False)
            return
        try:
            server.machine.reboot(step.boot_id, self.policy.reboot_timeout)
        except Unreachable:
            step.outcome = HUNG
            self._unstick(step.boot_id, may_be_off=False)

    def _revive(self) -> None:
        """Bring back a host that an earlier run has drained, and that has not answered since."""
        server, candidate = self.server, self.server.candidate
        left = self.policy.reboot_timeout - (time.time() - (candidate.down_since or 0))
        server.progress(f"it has been down since its {candidate.down_in}; waiting up to {max(0, left):.0f} s more")
        with suppress(Unreachable):
            server.machine.await_boot("", max(1, int(left)))
            server.look()
            return
        self._unstick("", may_be_off=candidate.down_in == POWER_CYCLE)
        if not server.node:
            server.look()
            self._note_cycle().outcome = DONE

    def _unstick(self, boot_id: str, may_be_off: bool) -> None:
        """Cycle the power of a host that hangs. That finishes the remedy before it, and is no attempt of its own."""
        server = self.server
        server.check(down=True)
        self._confirm()
        if server.seen.get("ready") and server.boot_id != self.case.steps[-1].boot_id:
            raise Unreachable("Its Node is back, and SSH does not reach it.")
        if not Acceptance(server.task.variable).bmc:
            raise NeedsAPerson("it did not come back, and no accel_bmc is there for a power cycle", awaits_reboot=True)
        step = self._note_cycle() if server.history.current else None
        server.tell("RepairRemedy", "power-cycle, since it did not come back")
        try:
            self._cycle(boot_id, may_be_off)
        except (Dispossessed, ApiError, NeedsAPerson):
            raise
        except FleetError as error:
            raise NeedsAPerson(f"it did not come back. {error}".rstrip("."), awaits_reboot=True) from None
        server.check()
        if step:
            step.outcome = DONE

    def _note_cycle(self) -> RemedyStep:
        for earlier in self.case.steps:
            earlier.outcome = earlier.outcome or HUNG
        self.case.steps.append(RemedyStep(POWER_CYCLE, int(time.time()), self.server.boot_id, counts=False))
        self.server.save()
        return self.case.steps[-1]

    def _cycle(self, boot_id: str, may_be_off: bool) -> None:
        server = self.server
        if not (access := Acceptance(server.task.variable).bmc):
            raise FleetError("accel_bmc is unset.")
        power.cycle(access, self.identity, server.confirm, may_be_off)
        try:
            server.machine.await_boot(boot_id, self.policy.reboot_timeout)
        except Unreachable:
            server.check(down=True)
            raise NeedsAPerson("it did not come back from a power cycle", awaits_reboot=True) from None

    def _settled(self) -> list[Finding]:
        """The faults once the drivers, the fabric and the Node have had their time after a remedy."""
        server = self.server
        unsure: list[Finding] = []

        def blockers() -> list[str]:
            check_alive()
            server.check()
            unsure[:] = [
                item for item in server.findings if item["severity"] == UNKNOWN or item["check"] == "allocatable"
            ]
            faults = server.faults
            stale = ["its kubelet has not reported"] if server.node and server.seen["boot_id"] != server.boot_id else []
            refused = self.case.steps and self.case.steps[-1].outcome.startswith("refused")
            if faults and (refused or not self.case.steps or not all(map(remedies.settles, faults))):
                return []
            return stale + [item["summary"] for item in [*faults, *unsure]]

        try:
            wait_for("it to be sound", blockers, self.policy.ready_timeout, server.progress)
        except WaitTimeout:
            # A driver that hangs after a remedy is a fault. A Node that is not ready is none that we could mend.
            hanging = [item for item in unsure if item["check"] == "query"]
            if not (faults := server.faults or hanging):
                raise
            return faults
        return server.faults

    def _retest(self) -> list[Finding]:
        """The faults that the tests find. Raises where they give no result."""
        server, candidate = self.server, self.server.candidate
        self._confirm()
        server.scheduler.announce("retest")
        server.tell("RepairRetesting", "retesting")
        server.scheduler.await_ready(server.sight())
        lookup = server.task.variables_of(candidate.cluster).get if candidate.cluster else server.task.variable
        options = retest.options_of(lookup, server.history.unproven())
        if server.node:
            result = retest.with_jobs(server.gate.cluster, server.node, options, server.progress, self._confirm_idle)
        else:
            result = retest.over_ssh(server.task, options, self._confirm_idle)
        found = result.get("findings", [])
        if faults := [item for item in found if item["severity"] == FAILED]:
            cases.add_faults(server, self.case, faults)
            return faults
        if unsure := [item for item in found if item["severity"] == UNKNOWN]:
            own = "" if server.node else " With the programs in accel_validate_path, a host needs no image."
            raise FleetError(f"{unsure[0]['summary']}. {unsure[0]['action']}{own} It ends: {unsure[0]['evidence']}")
        folder = Reporting(server.task.variable).report_dir
        retest.keep(files.validation_path(folder, candidate.cluster), candidate.node or server.name, result)
        ran = f"passed {', '.join(result['ran'])}" if "ran" in result else f"healthy, but untested: {result['skipped']}"
        self.case.reason = "; ".join([ran, *(item["summary"] for item in found[:2])])
        return []

    def _return(self) -> str:
        server, case = self.server, self.case
        if server.health:
            # The watch's label and metrics would tell of the fault until its next check.
            server.machine.shell('[ ! -x "$1" ] || "$1" --exit-zero', CHECK)
        self._confirm()
        case.passed = True
        server.save()
        remark = server.scheduler.put_back()
        case.state, case.ended = SERVICED if case.serviced else REPAIRED, int(time.time())
        server.save()
        given = [step.remedy for step in case.steps if step.outcome in (DONE, HUNG) and not case.serviced]
        told = "; ".join(filter(None, [" and ".join(given), case.reason, remark]))
        server.tell("RepairReturned", f"back in service: {told}")
        return told
