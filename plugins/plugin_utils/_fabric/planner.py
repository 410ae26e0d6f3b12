"""Decide which GPUs move to which node. Nothing here reads or writes the cluster or the fabric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._kube.nodes import names_model
from .composition import Block


@dataclass(frozen=True)
class FabricNode:
    """A node that may give and take GPUs. `least` and `most` count only the fabric's GPUs, not built-in ones."""

    name: str
    system: str
    least: int
    most: int
    model: str = ""
    zones: frozenset[str] | None = None
    built_in: int = 0
    used: int = 0
    overdue: bool = False  # idle for longer than the grace time


@dataclass(frozen=True)
class Demand:
    """A waiting pod, and the nodes that would suit it if they had the GPUs."""

    pod: str
    gpus: int
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Move:
    """One block's move between nodes. A `source` or `target` of None is the fabric's free pool."""

    block: Block
    source: str | None
    target: str | None
    reason: str

    def __str__(self) -> str:
        ends = (name or "the free pool" for name in (self.source, self.target))
        return "{} from {} to {}: {}".format(self.block.name, *ends, self.reason)


@dataclass
class MovePlan:
    moves: list[Move] = field(default_factory=list)
    unmet: list[str] = field(default_factory=list)  # declared numbers that cannot be reached now
    unserved: list[str] = field(default_factory=list)


def plan(machines: Sequence[FabricNode], blocks: Sequence[Block], demands: Sequence[Demand]) -> MovePlan:
    """Choose the moves.

    Declared numbers come first, then pods in the order given, then the return of what has been idle too long.

    Only a node on which no GPU is in use gives any, since nothing says which GPU the device plugin hands out next. A
    pod gets all that it needs or nothing.
    """
    draft = _Draft({machine.name: machine for machine in machines}, blocks)
    result = MovePlan()
    for machine in machines:
        if (short := machine.least - draft.count(machine)) > 0:
            draft.move(draft.supply(machine, short), machine.name, f"{machine.name} is to have {machine.least}")
            if (count := draft.count(machine)) < machine.least:
                result.unmet.append(f"{machine.name} has {count} of its {machine.least} GPUs, and no more can be had")
    for demand in demands:
        if not draft.serve(demand):
            result.unserved.append(f"No node can be given the {demand.gpus} GPUs that {demand.pod} waits for")
    for machine in machines:
        draft.shed(machine, machine.most, f"{machine.name} is to have {machine.most}")
        if machine.overdue:
            draft.shed(machine, machine.least, f"{machine.name} has been idle for the grace time")
        if (count := draft.count(machine)) > machine.most:
            result.unmet.append(f"{machine.name} has {count} GPUs instead of {machine.most}, and cannot give any now")
    result.moves = list(draft.moves.values())
    return result


class _Draft:
    """Where each block would be after the moves chosen so far. A block moves once at most."""

    def __init__(self, machines: Mapping[str, FabricNode], blocks: Sequence[Block]) -> None:
        self.machines = machines
        names = {machine.system: machine.name for machine in machines.values()}
        self.place: dict[Block, str | None] = {
            block: names.get(block.system or "") for block in blocks if block.system is None or block.system in names
        }
        self.promised = dict.fromkeys(machines, 0)
        self.moves: dict[Block, Move] = {}

    def held(self, machine: FabricNode) -> list[Block]:
        return [block for block, name in self.place.items() if name == machine.name]

    def count(self, machine: FabricNode) -> int:
        return sum(block.gpus for block in self.held(machine))

    def move(self, blocks: Sequence[Block], target: str | None, reason: str) -> None:
        for block in blocks:
            self.moves[block] = Move(block, self.place[block], target, reason)
            self.place[block] = target

    def spare(self, machine: FabricNode, keep: int) -> list[Block]:
        """The blocks that a node can give and still have `keep` GPUs.

        Its last GPU always stays, so that it keeps its driver and its pool.
        """
        if machine.used or self.promised[machine.name]:
            return []
        surplus, found = self.count(machine) - max(keep, 1 - machine.built_in), []
        for block in reversed(self.held(machine)):
            if block.gpus <= surplus and not block.blocker and block not in self.moves:
                found.append(block)
                surplus -= block.gpus
        return found

    def supply(self, machine: FabricNode, needed: int) -> list[Block]:
        """Choose blocks for up to `needed` GPUs: free blocks first, then from the nodes with the most to give."""
        free = [block for block, name in self.place.items() if name is None and not block.blocker]
        offers = [self.spare(other, other.least) for other in self.machines.values() if other is not machine]
        models = {block.model for block in self.held(machine)}
        room, chosen = machine.most - self.count(machine), []
        for block in [*free, *(block for offer in sorted(offers, key=len, reverse=True) for block in offer)]:
            alike = block.model in models if models else names_model(block.model, machine.model)
            reached = machine.zones is None or not block.zones or block.zones & machine.zones
            if needed > 0 and block.gpus <= room and alike and reached:
                chosen.append(block)
                needed, room = needed - block.gpus, room - block.gpus
        return chosen

    def serve(self, demand: Demand) -> bool:
        """Plan the moves for a waiting pod, and return whether it can be served.

        It picks the node that takes the fewest GPUs from others, and then the fewest moves.
        """
        options = {}
        for machine in (self.machines[name] for name in demand.nodes):
            idle = machine.built_in + self.count(machine) - machine.used - self.promised[machine.name]
            blocks = self.supply(machine, demand.gpus - idle)
            if idle + sum(block.gpus for block in blocks) >= demand.gpus:
                options[machine.name] = blocks
        if not options:
            return False
        best = min(options, key=lambda name: (sum(bool(self.place[one]) for one in options[name]), len(options[name])))
        self.move(options[best], best, f"{demand.pod} waits for {demand.gpus} GPUs")
        self.promised[best] += demand.gpus
        return True

    def shed(self, machine: FabricNode, keep: int, reason: str) -> None:
        self.move(self.spare(machine, keep), None, reason)
