"""Tell the rails of hosts that are known only by their adapters' descriptions."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Sequence

from .cables import Cable


def by_description(cables: Sequence[Cable]) -> list[Cable]:
    """The named hosts' cables with their rails, and one without a switch for each port that a host lacks.

    Hosts of a kind name their ports alike, so a port's rail is its place among the names that such hosts usually
    have. A host with half of those or fewer is a manager or storage, and on no rail.
    """
    ports: dict[str, list[Cable]] = defaultdict(list)
    for cable in cables:
        if cable["host"]:
            ports[cable["host"]].append(cable)
    kinds = Counter(frozenset(cable["port"] for cable in own) for own in ports.values())
    usual = {names: _usual(names, kinds) for names in kinds}
    weights: Counter[int] = Counter()
    for names, count in kinds.items():
        weights[len(usual[names])] += count * len(names)
    rails = max(weights, key=lambda size: (weights[size], size), default=0)
    found: list[Cable] = []
    for host, own in ports.items():
        present = {cable["port"]: cable for cable in own}
        names = usual[frozenset(present)]
        if len(names) != rails or len(present) * 2 <= rails:
            found += [{**cable, "rail": None} for cable in own]
            continue
        for rail, name in enumerate(sorted(names, key=_natural)):
            found.append({**present.pop(name, {"host": host, "port": name}), "rail": rail})
        found += [{**cable, "rail": None} for cable in present.values()]
    return found


def _usual(names: frozenset[str], kinds: Counter[frozenset[str]]) -> frozenset[str]:
    """The most common set of ports that is like this one: with a few more, or a few less."""
    like = (each for each, _count in kinds.most_common(50) if len(each & names) * 2 > max(len(each), len(names)))
    return max([names, *like], key=lambda each: (kinds[each], len(each)))


def _natural(name: str) -> list[tuple[str, int]]:
    return [(word, int(number or 0)) for word, number in re.findall(r"([^0-9]*)([0-9]{0,9})", name)]
