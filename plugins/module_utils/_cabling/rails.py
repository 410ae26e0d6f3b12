"""Tell which rail a port is on, where its host does not say so or has lost count."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Iterable, Sequence, TypeVar

from .cables import Cable

T = TypeVar("T")
_MOST_KINDS = 50


@dataclass
class _Kind:
    """The hosts of a listing that have the same ports. A stem is a host's name without its numbers."""

    ports: frozenset[str]
    hosts: int = 0
    stems: set[str] = field(default_factory=set)
    leaves: set[str] = field(default_factory=set)


def most(values: Iterable[T]) -> T | None:
    """The most common value, or None where two tie."""
    top = Counter(values).most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def rails_of_leaves(plugged: Iterable[Cable]) -> dict[str, int]:
    """The rail that most of each leaf's cables are of. A leaf on which two tie is left out."""
    on_leaf: dict[str, list[int | None]] = defaultdict(list)
    for cable in plugged:
        on_leaf[cable["switch"]].append(cable["rail"])
    return {leaf: rail for leaf, rails in on_leaf.items() if (rail := most(rails)) is not None}


def by_description(cables: Sequence[Cable]) -> list[Cable]:
    """The named hosts' cables with their rails, and one without a switch for each port that a host lacks.

    Hosts of a kind name their ports alike, so a port's rail is its place among the names that such hosts usually
    have. A host of a smaller kind is a manager or storage, and on no rail.
    """
    ports: dict[str, list[Cable]] = defaultdict(list)
    for cable in cables:
        if cable["host"]:
            ports[cable["host"]].append(cable)
    kinds: dict[frozenset[str], _Kind] = {}
    for host, own in ports.items():
        names = frozenset(cable["port"] for cable in own)
        kind = kinds.setdefault(names, _Kind(names))
        kind.hosts += 1
        kind.stems.add(re.sub("[0-9]+", "", host))
        kind.leaves.update(cable["switch"] for cable in own)
    common = sorted(kinds.values(), key=lambda kind: -kind.hosts)[:_MOST_KINDS]
    usual = {names: _usual(kind, common) for names, kind in kinds.items()}
    weights: Counter[int] = Counter()
    for names, kind in kinds.items():
        weights[len(usual[names])] += kind.hosts * len(names)
    rails = max(weights, key=lambda size: (weights[size], size), default=0)
    found: list[Cable] = []
    for host, own in ports.items():
        present = {cable["port"]: cable for cable in own}
        names = usual[frozenset(present)]
        for rail, name in enumerate(sorted(names, key=_natural) if len(names) == rails else ()):
            found.append({**present.pop(name, {"host": host, "port": name}), "rail": rail})
        found += [{**cable, "rail": None} for cable in present.values()]
    return found


def realign(hosts: dict[str, list[Cable]]) -> list[str]:
    """Number by their leaves the rails of those of a group's hosts that have fewer ports than the rest.

    A card that leaves the bus takes its number along, so the rails after it would all seem crossed. Returns the hosts
    that have half as many or fewer: they are of another kind, and lack nothing.
    """
    real = {host: [cable for cable in own if "switch" in cable or "up" in cable] for host, own in hosts.items()}
    full = max(map(len, real.values()))
    rail_of = rails_of_leaves(each for own in real.values() if len(own) == full for each in own if "switch" in each)
    smaller = []
    for host, own in ((host, own) for host, own in real.items() if len(own) < full):
        plugged = [cable for cable in own if "switch" in cable]
        rails = [rail_of.get(cable["switch"], -1) for cable in plugged]
        is_described = len(own) < len(hosts[host])
        # A listing's names hold, unless they are shifted and in order.
        if is_described and (rails == [cable["rail"] for cable in plugged] or rails != sorted(set(rails) - {-1})):
            continue
        hosts[host] = [{**cable, "rail": rail} for cable, rail in zip(plugged, rails) if rail >= 0] or plugged
        if len(own) * 2 <= full and not is_described:
            smaller.append(host)
        else:
            absent = sorted(set(rail_of.values()) - set(rails))
            hosts[host] += [{"host": host, "port": f"rail {rail}", "rail": rail, "has_card": False} for rail in absent]
    return smaller


def _usual(kind: _Kind, common: list[_Kind]) -> frozenset[str]:
    """The ports that such hosts should have: those of the most common kind that has them all, or most of them."""
    like = [each for each in common if each.ports != kind.ports and _is_like(kind, each)]
    usual = max([kind, *like], key=lambda each: (each.hosts, len(each.ports)))
    # Hosts whose leaf is dead all lack a port, and may outnumber those on other leaves.
    apart = [each for each in (kind, *like) if each.hosts > 1 and each.leaves.isdisjoint(usual.leaves)]
    return max([usual, *apart], key=lambda each: len(each.ports)).ports


def _is_like(one: _Kind, other: _Kind) -> bool:
    small, large = sorted((one, other), key=lambda kind: len(kind.ports))
    has_most = len(small.ports) * 2 > len(large.ports)
    # Several hosts with few ports are a kind of their own, such as nodes without GPUs.
    is_stray = small is one and small.hosts == 1 and small.leaves <= large.leaves
    if not (small.ports < large.ports and (has_most or is_stray)):
        return False
    # Names tell a node from a storage server, where the nodes' follow a pattern.
    return bool(small.stems & large.stems) or (has_most and len(large.stems) * 2 > large.hosts)


def _natural(name: str) -> list[tuple[str, int]]:
    return [(word, int(number or 0)) for word, number in re.findall(r"([^0-9]*)([0-9]{0,9})", name)]
