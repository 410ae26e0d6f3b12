"""One host's turn: cordon, drain, change, reboot, verify, wait for its devices, uncordon.

It is one task so that one process renews the Lease throughout, and so that no failure can skip its bookkeeping.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ...module_utils._errors import FleetError
from .._base.task import Unreachable
from .._base.waiting import wait_for
from .._disruption.census import PORTS, census, losses
from .._disruption.errors import Deferred, Dispossessed, GaveWay, Held, OutOfReboots, check_alive
from .._disruption.gate import confirm_patiently
from .._disruption.outages import is_control_plane
from .._disruption.schedulers.base import IN_REPAIR, Minder, Result, Scheduler, Several
from .._disruption.schedulers.choice import cannot_resume, scheduler_of
from .._disruption.schedulers.kubernetes import Kubernetes
from .._disruption.schedulers.marked import DrainMark
from .._disruption.schedulers.nobody import Nobody
from .._kube.client import ApiError
from . import binding
from .job import Job
from .pace import Pace
from .queue import Place
from .rails.stages import prove_turn
from .status import observe
from .table import sentence
from .workload import has_protected_work


def disrupt(job: Job, place: Place, pace: Pace) -> None:
    """Wait for a place in the budget and take the turn, again after each time that the host gives way."""
    entry = job.entry
    while True:
        try:
            if not place.take(lambda: has_protected_work(job)):
                return
        except Deferred as reason:
            entry.reason = f"{entry.needs} pending: {reason}"
            return
        pace.begin(job.task)
        claim = ({job.node_name: _purpose(job)}, entry.budget)
        if job.node_name and not place.claim(partial(job.gate.try_claim, *claim), partial(job.gate.claim, *claim)):
            return
        place.begin()
        try:
            _turn(job, lambda work: place.mind(work, job.policy.protected_timeout))
        except GaveWay as reason:
            job.task.progress(f"back in service while others go first, since {reason}")
            place.give_up()
        else:
            return


def _purpose(job: Job) -> str:
    return "control-plane" if job.entry.node and is_control_plane(job.entry.node) else "disrupt"


def _turn(job: Job, mind: Minder) -> None:
    if not job.node_name:
        Turn(job, check_alive, mind).run()
        return
    with job.gate.turn(job.node_name, _purpose(job), job.entry.budget) as confirm:
        Turn(job, confirm, mind).run()


def resume(job: Job) -> None:
    """Give a host that was held for Slurm the rest of its turn. It has kept its place."""
    if job.node_name:
        job.gate.claim({job.node_name: _purpose(job)}, job.entry.budget)
    _turn(job, lambda work: None)
    if job.entry.held:
        raise FleetError(
            "Slurm still has other devices for it than it has. Compare its gres.conf with the controller's."
        )


def _scheduler(job: Job, plan: Result) -> Scheduler:
    """Whoever gives the host its work."""
    facts, mark = plan["ansible_facts"]["accel"], DrainMark.read(job.machine, plan)
    kind = scheduler_of(facts, job.policy, mark, in_cluster=bool(job.node_name))
    if reason := cannot_resume(kind, mark):
        raise Deferred(reason)
    members: list[Scheduler] = []
    if kind:
        own = kind(job.machine, job.policy, job.task.progress, lambda: job.machine.plan(**job.options), facts, mark)
        own.budget = job.entry.budget
        members.append(own)
    if job.node_name:
        members.append(Kubernetes(job.gate, job.node_name, job.entry.host, job.operation != "uninstall"))
    return Several(members) if members else Nobody(job.policy)


class Turn:
    """Take one host out of service, change it, verify it and put it back.

    `confirm` raises unless the node is still this run's to change. `mind` hears what protected work it waits for.
    """

    def __init__(self, job: Job, confirm: Callable[[], None], mind: Minder) -> None:
        self.job = job
        self.entry = job.entry
        self.scheduler = Scheduler()
        self.confirm = confirm
        self.mind = mind
        self.hardware: dict[str, int] = {}

    def run(self) -> None:
        if self.job.ledger.halted():
            return
        try:
            self._run()
        except Deferred as reason:
            if isinstance(reason, GaveWay) and not self.scheduler.is_out():
                raise
            self.entry.state, self.entry.reason = "pending", f"{self.entry.needs} pending: {reason}"
            if isinstance(reason, Held):
                self.entry.reason, self.entry.held = str(reason), True
                self.job.ledger.write("held", self.entry.host, True)
        except Dispossessed:
            raise
        except FleetError as error:
            self.job.ledger.halt(self.entry.host, "failed")
            self.entry.state, self.entry.reason = "failed", str(error)
            with suppress(FleetError):
                self.job.write_record()
            return
        self.job.write_record()

    def _run(self) -> None:
        self.confirm()
        # The first plan may be hours old, and another run may have done the work since.
        plan = self.job.machine.plan(**self.job.options)
        observe(self.entry, plan, planned=True)
        binding.hold(self.job, plan)
        self.scheduler = _scheduler(self.job, plan)
        if self.scheduler.is_in_repair():
            raise Deferred(IN_REPAIR)
        is_out = self.scheduler.is_out()
        try:
            self._work(plan, is_out)
        finally:
            self.entry.out = self.scheduler.standing()

    def _work(self, plan: Result, is_out: bool) -> None:
        if plan["needs"] == "none" and not is_out:
            if plan["changed"]:
                observe(self.entry, self.job.machine.apply(safe=True, **self.job.options))
            return
        if plan["needs"] != "none" and self.entry.blocker:
            if is_out and not self.scheduler.was_touched():
                self._put_back()
            raise Deferred(self.entry.blocker)

        if self.job.operation != "uninstall":
            earlier = self.scheduler.hardware()
            self.hardware = census(plan) if earlier is None else earlier
        if plan["needs"] == "none" and (self.entry.blocker or self.scheduler.takes_work()):
            self._finish_gently()
        else:
            self._drain_and_change(plan)
        # The record comes first: once the mark is gone, nothing tells the next run that a handover is unfinished.
        self.job.write_record()
        self.entry.reason = self._put_back()
        self.job.ledger.write("proven", self.entry.canary_key, True)

    def _finish_gently(self) -> None:
        """Verify what an earlier run left, without a drain: this run may not disturb the host, or need not."""
        try:
            result = self.job.machine.apply(safe=True, **self.job.options)
            observe(self.entry, result)
            self._prove(result, self.job.options)
        except Dispossessed:
            raise
        except FleetError as error:
            self.scheduler.leave_out(str(error))
            raise

    def _drain_and_change(self, plan: Mapping[str, Any]) -> None:
        resumed = self.scheduler.was_touched()
        self._take_out(plan)
        try:
            changes_kernel = self.job.operation == "kernel" or self.job.settings.kernel
            # A setting of the GPUs that needs a reboot can be made only once their driver runs.
            sets_gpus = self.job.settings.ecc is not None or self.job.settings.mig is not None
            self._change(self.job.options, reboots=1 + bool(changes_kernel) + sets_gpus)
            if self.job.operation != "rollback" and any(step["type"] == "rail" for step in plan["plan"]):
                prove_turn(self.job.task, self.job.ledger, self.entry)
        except Dispossessed:
            raise
        except Deferred as reason:
            self.scheduler.leave_out(str(reason))
            raise
        except FleetError as error:
            self.job.ledger.halt(self.entry.host, "failed")
            as_it_was = error.details.get("changed") is False and not (resumed or self.job.machine.changed)
            outcome = self._recover(error, plan if as_it_was else None)
            raise FleetError(f"{sentence(error)} {outcome}".strip()) from None

    def _take_out(self, plan: Mapping[str, Any]) -> None:
        """Drain the node. If that fails and nothing has changed it yet, put it back in service."""
        self.confirm()
        # A host that was changed, or that one of two schedulers has drained, can't simply return and wait.
        self.scheduler.tell_of_waits(lambda work: self.mind(work if work and not self.scheduler.was_touched() else []))
        try:
            self.scheduler.take_out(plan)
        except (Dispossessed, Unreachable):
            raise
        except FleetError:
            with suppress(FleetError):
                if not self.scheduler.was_touched():
                    self.scheduler.put_back()
            raise

    def _change(self, options: Mapping[str, Any], reboots: int) -> None:
        """Apply the changes and reboot as needed, until the host is verified and ready for work.

        `reboots` is the most that the whole turn may take.
        """
        machine = self.job.machine
        while True:
            if machine.reboots:
                confirm_patiently(self.confirm, self.job.policy.ready_timeout, self.job.task.progress)
            else:
                self.confirm()
            self.scheduler.confirm_out()
            self.job.task.progress("verifying" if machine.reboots else "drained; applying the changes")
            result = machine.apply(restart=True, **options)
            observe(self.entry, result)
            if result["needs"] != "reboot" or machine.reboots >= reboots or self.entry.blocker:
                break
            self.scheduler.refuse_if_busy(result)
            binding.confirm_reboot(self.job)
            self.scheduler.confirm_reboot()
            self.scheduler.confirm_out()
            self.confirm()
            machine.reboot(result["ansible_facts"]["accel"]["boot_id"], self.job.policy.reboot_timeout)
        self._prove(result, options)

    def _prove(self, result: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        if not result["verified"]:
            failure = OutOfReboots if result["needs"] == "reboot" else FleetError
            raise failure(f"Verification failed: {'; '.join([*result['problems'], *result['pending']])}")
        lost = losses(self.hardware, result)
        if lost.keys() - {PORTS}:
            raise FleetError(f"Verification failed: the host has {' and '.join(lost.values())}.")
        if result.get("awaits_slurm"):
            raise Held("Slurm has yet to be told of its new devices")
        self.scheduler.await_ready(result)
        if lost:
            wait_for(
                "its RDMA ports",
                lambda: [f"it has {text}" for text in losses(self.hardware, self.job.machine.plan(**options)).values()],
                self.job.policy.ready_timeout,
                self.job.task.progress,
            )

    def _put_back(self) -> str:
        self.confirm()
        self.job.machine.changed = True
        return self.scheduler.put_back()

    def _recover(self, error: FleetError, unchanged: Mapping[str, Any] | None) -> str:
        """Try to return a failed node to service, and return a sentence on what became of it.

        `unchanged` is its plan, if the failure came before the first change.
        """
        job, outcome = self.job, ""
        wanted = job.settings.rollback and job.operation in ("converge", "kernel")
        try:
            if unchanged:
                self.scheduler.await_ready(unchanged)
                return f"The host is unchanged, and {self._put_back() or 'back in service'}."
            if wanted and job.machine.can_undo and not isinstance(error, Unreachable | ApiError):
                job.task.progress("rolling back")
                self._change({"rollback": True}, job.machine.reboots + 1 if job.policy.rollback_reboot else 1)
                return f"It was rolled back and verified, and {self._put_back() or 'is back in service'}."
        except Dispossessed:
            raise
        except OutOfReboots:
            outcome = "The earlier versions are installed again; the rollback playbook reboots into them."
        except FleetError as second:
            outcome = f"Returning it to service failed too: {sentence(second)}"
        self.scheduler.leave_out(str(error))
        return outcome
