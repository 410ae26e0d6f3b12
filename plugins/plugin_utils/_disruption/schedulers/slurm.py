"""A Slurm compute node, drained and resumed with Slurm's own programs on the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import NamedTuple

from ....module_utils._errors import FleetError
from ....module_utils._slurm.client import FOR_REPAIR, IN_REPAIR, MAINTENANCE, MARK, MISCOUNTED, SlurmError, names_of
from ..._base.ledger import Ledger
from ..._base.waiting import WaitTimeout, wait_for
from ..errors import Deferred, check_alive
from .base import Result, said
from .marked import STAYS_DRAINED, Marked

REASON = MAINTENANCE
FOR_TESTS = " for tests"
# Follows our reason on a node that someone else had set down, and is followed by theirs.
WAS_DOWN = "; it was down: "
# Slurm's own reasons for a node that it has set down.
REBOOTED, SILENT = "Node unexpectedly rebooted", "Not responding"
# How those begin for which it may take a node with a failed GPU out.
_SLURMS_OWN = (REBOOTED, SILENT, "Kill task failed")
_LONGEST_REASON = 300
# Takes the folder of Slurm's programs, its configuration and the node's name, each of which may be empty. sudo has
# dropped all three from the environment, and a login's own settings would change what the programs print.
RUN = """PATH="${1:+$1:}$PATH:/usr/local/bin:/opt/slurm/bin"
[ -z "$2" ] || export SLURM_CONF="$2"
[ -z "$3" ] || export SLURMD_NODENAME="$3"
unset SINFO_PARTITION SQUEUE_PARTITION SQUEUE_STATES SQUEUE_USERS SQUEUE_ACCOUNT SQUEUE_NAMES SQUEUE_QOS
shift 3
exec "$@"
"""


class SinfoState(NamedTuple):
    """A node as sinfo shows it. The word ends in `*` while the node does not answer the controller."""

    word: str
    reason: str

    @property
    def drained(self) -> bool:
        return self.word.startswith(("drain", "fail", "inval"))

    @property
    def is_anothers(self) -> bool:
        """Whether a person, or a program of the site's, has given its reason."""
        return not (
            self.reason == "none" or self.reason.startswith((MARK, *_SLURMS_OWN)) or MISCOUNTED.match(self.reason)
        )


class Slurm(Marked):
    name = "slurm"

    def takes_work(self) -> bool:
        return self.mark is None or not all(self._state(node).drained for node in self._nodes)

    def take_out(self, plan: Result) -> None:
        try:
            for node in self._nodes:
                self._state(node)
        except SlurmError as error:
            raise Deferred(
                f"Slurm cannot be asked what runs on it. {error} If it gets no jobs, set accel_drain_hook to none."
            ) from None
        super().take_out(plan)

    def refuse_if_working(self) -> None:
        if jobs := self._jobs():
            raise Deferred(f"Slurm runs {jobs[0]} on it.")

    def drain(self) -> None:
        with self._room():
            self._close()
        self.progress("draining in Slurm")
        try:
            self._wait("Slurm's jobs to end", lambda: self.minded(self._jobs()), self.policy.protected_timeout)
        except WaitTimeout as error:
            raise Deferred(f"{error} Run again later, or raise accel_protected_timeout.") from None

    def confirm_out(self) -> None:
        # The host that has just rebooted may be the controller.
        self._wait("Slurm's controller", self._ping, self.policy.ready_timeout)
        if not all(self._state(node).drained for node in self._nodes):
            raise Deferred("Someone has resumed it in Slurm, so it is not changed further.")
        if jobs := self._jobs():
            raise Deferred(f"Slurm has started work on it since the drain: {jobs[0]}.")

    def await_ready(self, result: Result) -> None:
        """Wait until slurmd answers. Slurm would resume the node without it, and then give it jobs that fail."""

        def blockers() -> list[str]:
            for node in self._nodes:
                self._run("scontrol", "show", "slurmd", node=node)
            states = {node: self._state(node) for node in self._nodes}
            return [f"Slurm rejects {node}: {each.reason}" for node, each in states.items() if "inval" in each.word]

        self.progress("verified; waiting for slurmd")
        self._wait("slurmd to answer", blockers, self.policy.ready_timeout)

    def resume(self) -> str:
        """Undo our own drain and nobody else's."""
        resumed: set[str] = set()

        def blockers() -> list[str]:
            waiting = []
            for node in self._nodes:
                state = self._state(node)
                # slurmd may report the reboot only after we have resumed the node.
                if state.reason.startswith(REASON) or (node in resumed and state.reason == REBOOTED):
                    self._lift(node, state)
                    resumed.add(node)
                    state = self._state(node)
                # A node that we give up before any change is left as silent as it was.
                if node in resumed and state.word.endswith("*") and self.was_touched():
                    waiting.append(f"{node} has not answered the controller yet")
            return waiting

        self._wait("Slurm to take the node back", blockers, self.policy.ready_timeout)
        return self._outage()

    def standing(self) -> str:
        """What Slurm says, since an administrator may have drained or resumed it. Without an answer, our mark tells."""
        try:
            return self._outage()
        except FleetError:
            return super().standing()

    def taken_by_another(self) -> str:
        theirs = [state.reason for node in self._nodes if (state := self._state(node)).is_anothers]
        return f"someone has taken it out in Slurm: {theirs[0]}" if theirs else super().taken_by_another()

    def protected_work(self) -> list[str]:
        return self._jobs()

    def set_aside(self, reason: str) -> None:
        self._give_reason(f"{FOR_REPAIR}: {reason}")
        if self.is_in_repair():
            self.put_back()

    def is_set_aside(self) -> bool:
        return any(self._state(node).reason.startswith(FOR_REPAIR) for node in self._nodes)

    def announce(self, step: str) -> None:
        self._give_reason(f"{IN_REPAIR}: {step}")

    def _close(self) -> None:
        if self.for_repair:
            self.announce("draining")
        ours = REASON + FOR_TESTS if self.is_borrowed() else REASON
        for node in self._nodes:
            state = self._state(node)
            if not state.drained:
                # A node that is only down may come back into service by itself when it reboots.
                theirs = state.word.startswith("down") and state.reason not in (REBOOTED, SILENT)
                self._update(node, "DRAIN", ours + WAS_DOWN + state.reason if theirs else ours)

    @contextmanager
    def _room(self) -> Iterator[None]:
        """Wait for a place in the budget, which rollouts and repairs share by their reasons.

        While no repair is at work, a rollout goes by its own count.
        """

        def blockers() -> list[str]:
            listed = self._run("sinfo", "--all", "--noheader", "--Node", "--format=%N|%E")
            reasons = (line.partition("|")[::2] for line in listed)
            out = {node: why for node, why in reasons if why.startswith(REASON) and FOR_TESTS not in why}
            shared = self.for_repair or any(why.startswith(IN_REPAIR) for why in out.values())
            full = shared and len(out) >= (self.budget or 0) and not out.keys() & set(self._nodes)
            return [f"{node} is out ({why})" for node, why in out.items()] if full else []

        with Ledger().lock("room in Slurm") if self.budget else nullcontext():
            if self.budget:
                self._wait("room in the disruption budget", blockers, self.policy.lease_timeout)
            yield

    def _give_reason(self, reason: str) -> None:
        reason = one_line(reason)
        for node in self._nodes:
            if not (state := self._state(node)).is_anothers and (state.reason != reason or not state.drained):
                self._update(node, "DRAIN", reason)

    def _outage(self) -> str:
        reasons = [state.reason for node in self._nodes if (state := self._state(node)).reason != "none"]
        if not reasons:
            return ""
        return STAYS_DRAINED if reasons[0].startswith(REASON) else f"Slurm keeps it out of service: {reasons[0]}"

    def _lift(self, node: str, state: SinfoState) -> None:
        if theirs := state.reason.partition(WAS_DOWN)[2]:
            self._update(node, "DOWN", theirs)
        self._update(node, "UNDRAIN" if theirs else "RESUME")

    @cached_property
    def _nodes(self) -> list[str]:
        """This host's names in Slurm. There are several where it runs several slurmd."""
        listed = self._run("sinfo", "--all", "--noheader", "--Node", "--format=%N|%n")
        hosts = {node: host for node, _bar, host in (line.partition("|") for line in listed)}
        given, hostname = self.facts.get("slurm", {}).get("nodes", []), self.facts.get("hostname") or ""
        return names_of(hostname, given, hosts, lambda: self.host.shell("hostname -f")["stdout"])

    def _state(self, node: str) -> SinfoState:
        lines = self._run("sinfo", "--all", "--noheader", "--Node", f"--nodes={node}", "--format=%T|%E")
        if not lines:
            raise SlurmError(f"sinfo no longer lists {node}.")
        word, _bar, reason = lines[0].partition("|")
        return SinfoState(word, reason)

    def _ping(self) -> list[str]:
        """Raise unless the controller answers."""
        self._state(self._nodes[0])
        return []

    def _jobs(self) -> list[str]:
        listed = self._run("squeue", "--all", "--noheader", f"--nodelist={','.join(self._nodes)}", "--format=%i|%u|%j")
        return ["job {} of {} ({})".format(*line.split("|", 2)) for line in listed if line.count("|") >= 2]

    def _update(self, node: str, state: str, reason: str = "") -> None:
        self._run("scontrol", "update", f"NodeName={node}", f"State={state}", *([f"Reason={reason}"] if reason else []))

    def _wait(self, what: str, blockers: Callable[[], list[str]], timeout: int) -> None:
        """Wait, through the failures of a controller that is busy or starting."""

        def attempt() -> list[str]:
            check_alive()
            try:
                return blockers()
            except SlurmError as error:
                return [str(error).rstrip(".")]

        wait_for(what, attempt, timeout, self.progress)

    def _run(self, *command: str, node: str = "") -> list[str]:
        """Run one of Slurm's programs, and return its lines."""
        slurm = self.facts.get("slurm", {})
        outcome = self.host.shell(RUN, slurm.get("programs") or "", slurm.get("config") or "", node, *command)
        if outcome["rc"]:
            raise SlurmError(f"`{' '.join(command[:3])}` failed with status {outcome['rc']}: {said(outcome)}.")
        return [line.strip() for line in outcome["stdout"].splitlines() if line.strip()]


def one_line(reason: str) -> str:
    """A reason as Slurm will show it again."""
    return " ".join(reason.split())[:_LONGEST_REASON].strip()
