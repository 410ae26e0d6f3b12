"""The gate: the one place that decides whether running work may be disturbed, and lets the writes through.

It knows the user's consent, the protected work, and every node that is out. There are two ways through it:

- A run that takes nodes out itself, as a rollout or a fabric does, claims their Leases and holds them.
- A change that an operator carries out is described as a `Disruption`, and made under a `permit`.

Outside these the cluster's client refuses harmful writes. Inside, it confirms the run's claim before each write.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import NamedTuple

from ...module_utils._shares import portion
from .._base.ledger import Ledger
from .._base.phrases import abridged
from .._base.waiting import WaitTimeout, wait_for
from .._config.policy import Policy
from .._kube.client import ApiError, Cluster
from .._kube.nodes import Node
from .._kube.objects import Object
from .budget import DELEGATED, Tally, blockers, claim, try_claim
from .errors import Deferred, Dispossessed, check_alive
from .leases import Leases
from .outages import FABRIC, MIG_MANAGER, OutageStage, Standing
from .work import Work


class Disruption(NamedTuple):
    """A change that an operator will carry out on nodes, once it has been written."""

    what: str
    nodes: Sequence[Node]
    # Who carries it out, as outages.py names them. Nodes that this one has out already are on its own budget.
    by: str
    # Nobody drains for it, so it waits for idle nodes whatever the consent.
    abrupt: bool = False
    # It reboots nodes or restarts their services, so it needs consent on idle nodes too.
    interrupts: bool = False
    # For the removal of something that only some pods use, and that takes no node out: those pods' nodes.
    used_on: Collection[str] | None = None


class Gate:
    """The gate of one cluster. `consent` is whether the user allows work to be drained and nodes to reboot."""

    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        consent: bool = False,
        progress: Callable[[str], None] = lambda message: None,
        holder: str | None = None,
    ) -> None:
        self.cluster = cluster
        self.policy = policy
        self.consent = consent
        self.progress = progress
        self.leases = Leases(cluster, policy.lease_namespace, holder or Ledger().run, policy.lease_seconds)
        self._delegating = False
        # What it has let through, for a plan to tell.
        self.permitted: list[Disruption] = []

    @cached_property
    def work(self) -> Work:
        return Work.read(self.cluster, self.policy.protected_selector)

    @cached_property
    def tally(self) -> Tally:
        return Tally.take(self.leases)

    def look_again(self) -> None:
        for name in ("work", "tally"):
            vars(self).pop(name, None)

    def budget(self, size: int) -> int:
        """How many nodes may be out at once in a cluster with this many accelerator nodes."""
        return portion(self.policy.max_unavailable, size)

    def room(self, wanted: Collection[str]) -> tuple[int, str]:
        """How many of these nodes may be out at once now, and what takes the rest of the budget."""
        tally = self.tally
        if rolling := tally.rolling(self.leases.holder):
            return 0, rolling[0]
        budget = self.budget(sum(node.accelerators for node in tally.nodes.values()))
        others = [text for name, text in tally.places().items() if name not in wanted]
        return max(0, budget - len(others)), abridged([f"the disruption budget is {budget}", *others], 4)

    def claim(self, batch: Mapping[str, str], budget: int) -> None:
        """Wait for room in the budget, and take the Leases of a batch, which maps Nodes to purposes."""
        claim(self.leases, batch, budget, self.policy.lease_timeout, self.progress)

    def try_claim(self, batch: Mapping[str, str], budget: int) -> list[str]:
        """Like `claim`, but with no wait. Returns what is in the way."""
        return try_claim(self.leases, batch, budget)

    @contextmanager
    def turn(self, node: str, purpose: str, budget: int) -> Iterator[Callable[[], None]]:
        """Keep the claim on a node, and let its writes through. Call what this yields before each step on the host."""

        def count_again() -> None:
            if blocked := blockers(self.leases, {node: purpose}, budget):
                raise Dispossessed(f"This run stalled until its Lease on {node} ran out, and now {blocked[0]}.")

        with self.leases.holding(node, count_again) as confirm, self.cluster.guard.permitting(confirm):
            yield confirm

    @contextmanager
    def exclusively(self, node: str) -> Iterator[Callable[[], None]]:
        """Keep other runs off a node during harmless work, which costs no budget."""
        self._await_lease(node, "stage", f"the Lease on {node}")
        with self.leases.holding(node) as confirm:
            yield confirm

    @contextmanager
    def borrowing(self, nodes: Sequence[str]) -> Iterator[tuple[dict[str, str], Callable[[], None]]]:
        """Keep other runs off idle nodes while they are tested, which costs no budget.

        It yields why some may not be had, and a function to call before each test.
        """
        refused: dict[str, str] = {}
        with ExitStack() as stack:
            confirmations = [check_alive]
            try:
                outages = self.tally.outages(OutageStage.ROLLING, OutageStage.PASSING) if nodes else []
                refused |= {name: "an operator is changing it" for name, _outage in outages if name in nodes}
                for name in (each for each in nodes if each not in refused):
                    if self.leases.take(name, "stage"):
                        refused[name] = "another run is working on it"
                    else:
                        confirmations.append(stack.enter_context(self.leases.holding(name)))
            except ApiError as error:
                # An account that may run the tests need not be one that may roll the nodes.
                if error.status != 403:
                    raise
                self.progress(
                    f"no Lease keeps other runs away, since this account may take none in {self.leases.namespace}"
                )

            def confirm() -> None:
                for each in confirmations:
                    each()

            yield refused, confirm

    def confirm(self, nodes: Collection[str]) -> None:
        """Renew our Leases on these nodes. Raises if this run has lost one."""
        check_alive()
        for node in nodes:
            self.leases.renew(node)

    def under_leases(self, nodes: Collection[str]) -> AbstractContextManager[None]:
        """Let writes through for as long as we have these nodes' Leases, which an earlier task took."""
        return self.cluster.guard.permitting(lambda: self.confirm(nodes))

    def objection_to_turn(self, node: Object) -> str | None:
        """Why a claimed Node may not be drained or rebooted now."""
        standing = Standing.of(node)
        if moving := [each for each in standing.outages if each.by == FABRIC]:
            return f"{moving[0].text}. {moving[0].remedy}"
        self.look_again()
        return self.tally.control_plane_objection([standing.name]) if standing.control_plane else None

    def has_something_to_lose(self, node: Node) -> bool:
        """Whether the node offers a device or runs work on one. A first installation has no such node."""
        return any(node.offers.values()) or node.name in self.work.in_use

    def objection(self, disruption: Disruption) -> str | None:
        """Why this change must be withheld now, or None."""
        names = {node.name for node in disruption.nodes if node.name}
        if disruption.used_on is not None:
            return f"pods use it on {_listed(disruption.used_on)}" if disruption.used_on else None
        if not (at_stake := self.at_stake(disruption)):
            return None
        used = names & self.work.in_use
        if used and not self.consent:
            return f"accel_reboot is never and work runs on {_listed(used)}"
        if disruption.interrupts and not self.consent:
            return "accel_reboot is never"
        if used and disruption.abrupt:
            return f"it would strike undrained, and work runs on {_listed(used)}"
        evicts = disruption.interrupts or not disruption.abrupt
        if evicts and (guarded := sorted(at_stake & self.work.protected.keys())):
            return f"the protected pod {self.work.protected[guarded[0]]} runs on {guarded[0]}"
        if disruption.interrupts and (reason := self.tally.control_plane_objection(names)):
            return reason
        return self._others_at_work(disruption.by)

    def withholds(self, disruptions: Iterable[Disruption]) -> str | None:
        """A sentence about the first of these changes that must be withheld now, or None."""
        for each in disruptions:
            if reason := self.objection(each):
                return f"the change of {each.what} is withheld: {reason}"
        return None

    @contextmanager
    def permit(self, disruptions: Sequence[Disruption]) -> Iterator[None]:
        """Let the writes through that bring these disruptions about. Raises Deferred if one must be withheld.

        While nodes in service are at stake, a Lease keeps every other run from taking nodes out.
        """
        with ExitStack() as stack:
            serious = any(each.used_on is None and self.at_stake(each) for each in disruptions)
            if serious and not (self.cluster.check_mode or self._delegating):
                self._await_lease(DELEGATED, "delegate", "another run's operator to finish")
                stack.enter_context(self.cluster.guard.permitting(stack.enter_context(self.leases.holding(DELEGATED))))
                self._delegating = True
                stack.callback(setattr, self, "_delegating", False)
                self.look_again()
            elif not self._delegating:
                stack.enter_context(self.cluster.guard.permitting(check_alive))
            if sentence := self.withholds(disruptions):
                raise Deferred(sentence)
            self.permitted += disruptions
            yield

    def in_waves(
        self,
        disruptions: Sequence[Disruption],
        begin: Callable[[list[str]], None],
        finish: Callable[[list[str]], None] | None,
    ) -> dict[str, str]:
        """Pace a change that an operator would make on all nodes at once. Returns the nodes left out, with reasons.

        Each disruption is of one node. `begin` makes the writes for a wave, and `finish` waits until it is back in
        service. Without `finish` there is only one wave.
        """
        left = {each.nodes[0].name: each for each in disruptions}
        withheld: dict[str, str] = {}
        while left:
            wave = self._next_wave(left, withheld)
            if not wave:
                break
            try:
                with self.permit([left[name] for name in wave]):
                    begin(wave)
                    if finish:
                        finish(wave)
            except Deferred:
                continue  # something began after our look, and the permit has looked again
            left = {name: each for name, each in left.items() if name not in wave}
            if not self.cluster.check_mode:
                self.look_again()
                if not finish:
                    return withheld | dict.fromkeys(left, "it waits for the nodes before it, in a later run")
        return withheld

    def _next_wave(self, left: dict[str, Disruption], withheld: dict[str, str]) -> list[str]:
        """Choose the nodes that go next, and move those that may not go from `left` to `withheld`."""
        wave = [name for name, each in left.items() if not self.at_stake(each)]
        waiting = [name for name in left if name not in wave]
        room, cause = self.room(set(waiting)) if waiting else (0, "")
        paced: list[str] = []
        for name in waiting:
            if room and len(paced) == room:
                break
            if reason := self.objection(left[name]) or (None if room else cause):
                withheld[name] = reason
                del left[name]
            elif not (left[name].interrupts and left[name].nodes[0].control_plane):
                paced.append(name)
            elif not paced:
                return [*wave, name]
        return wave + paced

    def at_stake(self, disruption: Disruption) -> set[str]:
        """The nodes that the change can hurt."""
        named = (node for node in disruption.nodes if node.name)
        return {node.name for node in named if disruption.interrupts or self.has_something_to_lose(node)}

    def _others_at_work(self, by: str) -> str | None:
        """Say what else has a node out. Only one mechanism may at a time, or their budgets would add up."""
        tally = self.tally
        # The MIG manager waits for the GPU Operator's driver, so it must not hold a new one up.
        own = {by, MIG_MANAGER} if by == "gpu_operator" else {by}
        outages = tally.outages(*OutageStage)
        accounted = {name for name, _outage in outages}
        causes = [outage.text for _name, outage in outages if outage.by not in own]
        causes += [text for name, text in tally.places().items() if name not in accounted]
        return causes[0] if causes else None

    def _await_lease(self, name: str, purpose: str, what: str) -> None:
        def attempt() -> list[str]:
            check_alive()
            other = self.leases.take(name, purpose)
            return [f"it is held by {other}"] if other else []

        wait_for(what, attempt, self.policy.lease_timeout, self.progress)


def confirm_patiently(confirm: Callable[[], None], timeout: int, progress: Callable[[str], None]) -> None:
    """Confirm that a node is still ours, waiting for the API server if it is down.

    The host that has just rebooted may be the one that runs the API server.
    """

    def blockers() -> list[str]:
        try:
            confirm()
        except ApiError as error:
            if 0 < error.status < 500:
                raise
            return [str(error)]
        return []

    try:
        wait_for("the API server", blockers, timeout, progress)
    except WaitTimeout:
        confirm()


def _listed(names: Collection[str]) -> str:
    return abridged(sorted(names), 3, ", ")
