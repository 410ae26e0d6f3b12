"""Find slow nodes by measuring disjoint pairs side by side.

A pair is as slow as its slower node. So a fast pair clears both, and a slow pair blames a node whose partner is clear.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

Pair = tuple[str, str]


@dataclass
class Search:
    """The search for slow nodes, by testing pairs.

    A bandwidth is 0 for a run that failed, and None for one that never started.
    """

    nodes: list[str]
    tolerance: float
    # The group of leaves of each node that has one. A partner from its own keeps the uplinks out of the question.
    leaves: Mapping[str, str] = field(default_factory=dict)
    rounds: list[dict[Pair, float | None]] = field(default_factory=list)

    @property
    def measured(self) -> dict[Pair, float]:
        return {pair: value for each in self.rounds for pair, value in each.items() if value is not None}

    @property
    def best(self) -> float:
        return max(self.measured.values(), default=0)

    @property
    def threshold(self) -> float:
        return self.best * (1 - self.tolerance)

    @property
    def good(self) -> set[str]:
        threshold = self.threshold
        return {node for pair, value in self.measured.items() if value and value >= threshold for node in pair}

    def against_good(self) -> dict[str, dict[str, float]]:
        """For each node that is not clear, its bandwidth with each partner that is."""
        good = self.good
        trials: dict[str, dict[str, float]] = {node: {} for node in self.nodes if node not in good}
        for pair, value in self.measured.items():
            for node, partner in (pair, pair[::-1]):
                if node in trials and partner in good:
                    trials[node][partner] = value
        return trials

    @property
    def slow(self) -> dict[str, dict[str, float]]:
        """The nodes that are found slow.

        It takes two partners to blame a node, where there are two, so that one bad run or path blames nobody.
        """
        needed = max(min(2, len(self.good)), 1)
        return {node: trials for node, trials in self.against_good().items() if len(trials) >= needed}

    @property
    def undecided(self) -> list[str]:
        decided = self.good | set(self.slow)
        return [node for node in self.nodes if node not in decided]


def search(
    nodes: Sequence[str],
    measure: Callable[[list[Pair]], list[float | None]],
    tolerance: float,
    leaves: Mapping[str, str] | None = None,
) -> Search:
    state = Search(list(nodes), tolerance, leaves or {})
    # In the first round every pair may hold a slow node and look normal, so all nodes change partners at least once.
    opening = {2: 1, 3: 3}.get(len(nodes), 2)
    while len(state.rounds) < math.ceil(math.log2(len(nodes))) + 2:
        pairs = _everyone(state) if len(state.rounds) < opening else _suspects(state)
        if not pairs:
            break
        state.rounds.append(dict(zip(pairs, measure(pairs), strict=True)))
        if not state.best and len(state.rounds) >= opening:
            break
    return state


def _everyone(state: Search) -> list[Pair]:
    """Suspects first, so that they meet clear partners; the other nodes then meet each other."""
    pairs = _suspects(state) if state.rounds else []
    taken = {node for pair in pairs for node in pair}
    rest = [node for node in state.nodes if node not in taken]
    return pairs + _match(state, rest, rest)


def _suspects(state: Search) -> list[Pair]:
    suspects, good = state.undecided, state.good
    pairs = _match(state, suspects, [node for node in state.nodes if node in good])
    taken = {node for pair in pairs for node in pair}
    rest = [node for node in suspects if node not in taken]
    return pairs + _match(state, rest, rest)


def _match(state: Search, seekers: list[str], partners: list[str]) -> list[Pair]:
    """Give each seeker the first free partner that it has not met: of its own leaves, and then of any."""
    met = {frozenset(pair) for each in state.rounds for pair in each}
    free = dict.fromkeys(partners)
    taken: set[str] = set()
    pairs = []
    for anywhere in (False, True) if state.leaves else (True,):
        for node in (each for each in seekers if each not in taken):
            near = (other for other in free if anywhere or state.leaves.get(other) == state.leaves.get(node))
            if partner := next(
                (other for other in near if other != node and frozenset((node, other)) not in met), None
            ):
                pairs.append((node, partner))
                taken |= {node, partner}
                free.pop(node, None)
                del free[partner]
    return pairs
