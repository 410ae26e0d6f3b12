"""Slurm's lists of names, such as gpu[01-04,07],login."""

from __future__ import annotations

import itertools
import re
from typing import Iterable, Iterator

from .._errors import FleetError

MOST = 100_000


def expand(text: str) -> list[str]:
    names = list(itertools.islice(_names(text), MOST + 1))
    if len(names) > MOST:
        raise FleetError(f"The list {text[:80]} has more than {MOST} names. Check its ranges.")
    return names


def compress(names: Iterable[str]) -> str:
    """One list of the names, in their order."""
    items = []
    split = [re.findall(r"^(.*?)([0-9]{0,9})$", name)[0] for name in names]
    for (prefix, numbered), group in itertools.groupby(split, key=lambda parts: (parts[0], bool(parts[1]))):
        numbers = [number for _prefix, number in group]
        if numbered and len(numbers) > 1:
            items.append(f"{prefix}[{','.join(_runs(numbers))}]")
        else:
            items += [prefix + number for number in numbers]
    return ",".join(items)


def in_order(names: Iterable[str]) -> list[str]:
    """Sorted with gpu9 before gpu10."""
    return sorted(names, key=lambda name: re.sub("[0-9]+", lambda number: number[0].zfill(12), name))


def _names(text: str) -> Iterator[str]:
    for item in re.findall(r"(?:\[[^\]]*\]|[^,\s\[])+", text):
        parts = re.split(r"\[([^\]]*)\]", item)
        choices = [_numbers(part) if at % 2 else [part] for at, part in enumerate(parts)]
        yield from map("".join, itertools.product(*choices))


def _numbers(ranges: str) -> list[str]:
    if not re.fullmatch(r"[0-9]{1,12}(-[0-9]{1,12})?(,[0-9]{1,12}(-[0-9]{1,12})?)*", ranges):
        raise FleetError(f"[{ranges[:80]}] is not a range of numbers. Correct that list of nodes.")
    ends = (each.partition("-")[::2] for each in ranges.split(","))
    numbers = (str(n).zfill(len(first)) for first, last in ends for n in range(int(first), int(last or first) + 1))
    return list(itertools.islice(numbers, MOST + 1))


def _runs(numbers: list[str]) -> list[str]:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return [f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in runs]
