"""The disruption budget: who takes a place in it now, whichever run or operator has the node out.

A run takes its Leases and counts afterwards. Of two runs that overshoot together at least the later one sees it and
steps back, so no lock is needed.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ...module_utils._errors import FleetError
from .._base.phrases import abridged
from .._base.waiting import wait_for
from .errors import check_alive
from .leases import PURPOSE, Leases, holder_of
from .outages import ROLLOUT, Outage, OutageStage, Standing, up_at_start

# The Lease that a run holds while an operator disrupts for it. It stands where a Node's name would.
DELEGATED = "all-nodes"


@dataclass(frozen=True)
class Tally:
    """One look at a cluster's Leases and Nodes."""

    nodes: Mapping[str, Standing]
    # The holder and the purpose of each live Lease, by node.
    leases: Mapping[str, tuple[str, str]]
    # The accelerator and control-plane nodes that have gone down since the run began.
    gone_down: Collection[str]

    @classmethod
    def take(cls, leases: Leases) -> Tally:
        # Leases first: a node is marked before its Lease goes, so it cannot slip between the two lists.
        live = {node: (holder_of(each), each["metadata"]["labels"][PURPOSE]) for node, each in leases.live().items()}
        nodes = {node.name: node for node in map(Standing.of, leases.cluster.each("v1", "Node"))}
        were_up = up_at_start(leases.cluster.target, (name for name, node in nodes.items() if node.ready))
        counted = (node for node in nodes.values() if node.accelerators or node.control_plane)
        return cls(nodes, live, [node.name for node in counted if not node.ready and node.name in were_up])

    def outages(self, *stages: OutageStage) -> list[tuple[str, Outage]]:
        return [(name, each) for name, node in self.nodes.items() for each in node.outages if each.stage in stages]

    def places(self) -> dict[str, str]:
        """The nodes that are out, each with the reason."""
        return {
            **{name: f"{name} has gone down since this run began" for name in self.gone_down},
            **{
                name: outage.text
                for name, outage in self.outages(OutageStage.ROLLING, OutageStage.PASSING, OutageStage.STUCK)
            },
            **{name: f"{name} is out" for name, (_by, why) in self.leases.items() if why not in ("stage", "delegate")},
        }

    def rolling(self, holder: str) -> list[str]:
        """What is going through the nodes on a budget of its own, or is about to for a run other than `holder`."""
        other = self.leases.get(DELEGATED, (holder,))[0]
        delegated = [f"an operator is changing nodes for the run {other}"] if other != holder else []
        return [outage.text for _name, outage in self.outages(OutageStage.ROLLING)] + delegated

    def abandoned(self) -> dict[str, Outage]:
        """The nodes that are out, and that nobody is bringing back."""
        return {name: outage for name, outage in self.outages(OutageStage.STUCK) if name not in self.leases}

    def control_plane_objection(self, names: Collection[str]) -> str | None:
        """Why none of these nodes may reboot now, for the control plane's sake."""
        members = [node for node in self.nodes.values() if node.control_plane]
        going = {node.name for node in members if node.name in names}
        down = [node.name for node in members if not node.ready and going - {node.name}]
        return f"the control-plane node {abridged(down, 3, ', ')} is down" if down else None


def claim(leases: Leases, batch: Mapping[str, str], budget: int, timeout: int, progress: Callable[[str], None]) -> None:
    wait_for("room in the disruption budget", lambda: try_claim(leases, batch, budget), timeout, progress)


def try_claim(leases: Leases, batch: Mapping[str, str], budget: int) -> list[str]:
    """Take the Leases of all of `batch`, which maps Nodes to purposes. Or take none, and return what is in the way."""
    check_alive()
    if blocked := blockers(leases, batch, budget):
        return blocked
    taken = False
    try:
        blocked = [f"{node} is held by {other}" for node in batch if (other := leases.take(node, batch[node]))]
        blocked = blocked or blockers(leases, batch, budget)
        taken = not blocked
    finally:
        if not taken:
            for node in batch:
                leases.drop(node)
    if blocked:
        time.sleep(random.random())
    return blocked


def blockers(leases: Leases, batch: Mapping[str, str], budget: int) -> list[str]:
    """List what keeps the batch from starting now. Raises where waiting cannot help."""
    tally = Tally.take(leases)
    holders = {node: tally.leases[node][0] for node in batch if node in tally.leases}
    if held := [f"{node} is held by {holder}" for node, holder in holders.items() if holder != leases.holder]:
        return held
    if all(node in tally.nodes and tally.nodes[node].is_held_by(ROLLOUT) for node in batch):
        return []

    def fits(out: Collection[str]) -> bool:
        others = [name for name in out if name not in batch]
        masters = [name for name in others if _is_taken_master(tally, name)]
        return len(others) + len(batch) <= budget and not (masters and "control-plane" in batch.values())

    places = tally.places()
    if fits(places):
        return tally.rolling(leases.holder)
    earlier = tally.abandoned()
    if not fits(earlier):
        # A run may have begun on one between the two lists, or begun and finished.
        stuck = {name: each for name, each in Tally.take(leases).abandoned().items() if name in earlier}
        if not fits(stuck):
            outages = [stuck[name] for name in sorted(stuck) if name not in batch]
            causes = abridged([outage.text for outage in outages], 10)
            raise FleetError(f"The disruption budget of {budget} has no room: {causes}. {outages[0].remedy}")
    return [text for name, text in sorted(places.items()) if name not in batch]


def _is_taken_master(tally: Tally, name: str) -> bool:
    """Whether a control-plane node is out because something is at work on it."""
    node = tally.nodes.get(name)
    leased = tally.leases.get(name, ("", ""))[1] == "control-plane"
    return leased or bool(node and node.control_plane and node.outages)
