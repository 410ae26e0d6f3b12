"""MIG: a card's profiles and instances as nvidia-smi lists them, and whether a layout fits."""

from __future__ import annotations

import re
from collections import Counter
from typing import Dict, Mapping, NamedTuple, Optional, Sequence

from .._errors import FleetError

# Instances by their profile's name. None stands for as many as the card holds.
Layout = Dict[str, Optional[int]]


class Profile(NamedTuple):
    """An instance takes `size` slices of memory from one of `starts` on. `number` is the driver's id for it."""

    most: int
    starts: Sequence[int]
    size: int
    number: int = -1


class Instance(NamedTuple):
    """A GPU instance. `number` is its profile's id, and `computes` are the ids of its compute instances."""

    name: str
    number: int
    id: int
    start: int
    computes: Sequence[int]


def parse_profiles(listing: str, placements: str) -> dict[str, Profile]:
    """The profiles in the output of `mig -lgip` and `mig -lgipp`."""
    places = {
        int(number): ([int(start) for start in starts.split(",")], int(size))
        for number, starts, size in re.findall(r"Profile ID +(\d+) Placements? *: \{([\d,]+)\}:(\d+)", placements)
    }
    rows = re.findall(r"MIG (\S+) +(\d+) +\d+/(\d+)", listing)
    return {name: Profile(int(most), *places[int(n)], int(n)) for name, n, most in rows if int(n) in places}


def parse_instances(listing: str, computes: Sequence[tuple[int, int]]) -> list[Instance]:
    """The instances in the output of `mig -lgi`. `computes` has each MIG device's two ids."""
    return [
        Instance(name, int(number), int(own), int(start), [ci for gi, ci in computes if gi == int(own)])
        for name, number, own, start in re.findall(r"MIG (\S+) +(\d+) +(\d+) +(\d+):\d+", listing)
    ]


def layout_of(instances: Sequence[Instance]) -> Layout:
    """Count by profile the instances that can run work, which takes a compute instance."""
    return dict(Counter(each.name for each in instances if each.computes))


def from_table(counts: Mapping[str, int], layout: Layout) -> dict[str, Profile]:
    """Profiles from how many of each a model holds, since a card lists its own only once MIG is on.

    A card has four slices, or seven and an eighth of memory. A variant such as 1g.10gb+me is as large as its base.
    """
    slices = 4 if max(counts.values()) == 4 else 8
    profiles = {}
    for name, most in counts.items():
        size = 4 if name.startswith("4g") else slices // most
        profiles[name] = Profile(most, range(0, size * most, size), size)
    bases = {name: re.split("[+-]", name)[0] for name in layout}
    return {**{name: profiles[base] for name, base in bases.items() if base in profiles}, **profiles}


def counted(layout: Layout, profiles: Mapping[str, Profile], card: str) -> Layout:
    """The layout with a number for each profile."""
    if unknown := [name for name in layout if name not in profiles]:
        raise FleetError(f"accel_mig has {unknown[0]}, but {card} has only: {', '.join(profiles)}.")
    return {name: profiles[name].most if count is None else count for name, count in layout.items()}


def place(layout: Layout, profiles: Mapping[str, Profile], card: str) -> list[tuple[int, int]]:
    """The profile's id and the start of each instance, the largest first. A layout that does not fit is refused."""
    counts = {name: count or 0 for name, count in counted(layout, profiles, card).items()}
    if all(count <= profiles[name].most for name, count in counts.items()):
        wanted = [profiles[name] for name in sorted(counts, reverse=True) for _each in range(counts[name])]
        wanted.sort(key=lambda profile: -profile.size)
        if (starts := _search(wanted, frozenset())) is not None:
            return [(profile.number, start) for profile, start in zip(wanted, starts)]
    alone = ", ".join(f"{profile.most} x {name}" for name, profile in profiles.items())
    raise FleetError(f"accel_mig asks for {describe(counts)}, which does not fit on {card}. It holds one of: {alone}.")


def describe(layout: Mapping[str, int | None]) -> str:
    return ", ".join(f"{count} x {name}" for name, count in sorted(layout.items(), reverse=True)) or "no instance"


def _search(wanted: Sequence[Profile], taken: frozenset[int]) -> list[int] | None:
    if not wanted:
        return []
    for start in wanted[0].starts:
        slices = frozenset(range(start, start + wanted[0].size))
        if not slices & taken and (rest := _search(wanted[1:], taken | slices)) is not None:
            return [start, *rest]
    return None
