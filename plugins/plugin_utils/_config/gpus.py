"""The variables for the settings of a host's GPUs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import choice, flag, is_false, mapping, sequence, text, trimmed, whole_number, words
from .declaration import Reader, Variables, variable

_MOST_GPUS = 64
# Not every card lists its lowest.
_LEAST_MHZ = 100
_OFF = ("false", "no", "off", "disabled")


def _or_absent(reader: Reader[Any], false_too: bool = False) -> Reader[Any]:
    """Let a reader take `absent` too. That reads as None, and so ends what an earlier run has kept."""

    def read(name: str, value: Any) -> Any:
        return None if trimmed(value).lower() == "absent" or (false_too and is_false(value)) else reader(name, value)

    return read


def _watts(name: str, value: Any) -> int:
    return whole_number(name, re.sub(r"\.00\b", "", trimmed(value)), 1, 10_000, "w|watts?")


def _clocks(name: str, value: Any) -> list[int | str]:
    """Read the lowest and the highest clock. One value is both."""
    typed = value if isinstance(value, list | tuple) else re.split(r",|-|\bto\b", trimmed(value).strip("[]()"))
    ends = [trimmed(each).strip("'\"").lower() for each in typed]
    clocks = [each if each == "max" else whole_number(name, each, 0, 10_000, "mhz") for each in ends]
    if any(isinstance(each, int) and each < _LEAST_MHZ for each in clocks):
        raise FleetError(f"{name} has a clock under {_LEAST_MHZ} MHz. Write 1410 with no comma, or false to unlock.")
    numbers = [each for each in clocks if isinstance(each, int)]
    if len(clocks) not in (1, 2) or numbers != sorted(numbers):
        raise FleetError(f"{name} must be one clock in MHz, `max`, or the lowest and the highest, such as 1200,1410.")
    return [clocks[0], clocks[-1]]


def _switch(name: str, value: Any) -> bool:
    return flag(name, {"enabled": True, "disabled": False}.get(trimmed(value).lower(), value))


def _profile(name: str, value: Any) -> str:
    return text(name, trimmed(value).lower(), r"[1-9]g\.[0-9]{1,4}gb([+-][a-z.]+)?", "a MIG profile, such as 1g.10gb")


def _structure(name: str, value: Any) -> Any:
    """Parse a list or a map that comes as text."""
    if isinstance(value, str) and trimmed(value).startswith(("[", "- ")):
        return sequence(name, value)
    return mapping(name, value) if isinstance(value, str) and (":" in value or "{" in value) else value


def _profiles(name: str, value: Any) -> dict[str, int | None]:
    """Read one GPU's layout. A single name stands for as many instances as fit, and an empty layout for MIG off."""
    value = _structure(name, value)
    if trimmed(value).lower() in _OFF:
        return {}
    if isinstance(value, Mapping):
        counts = {
            _profile(name, k): v if v is None else whole_number(f"{name}[{k}]", v, 0, 8) for k, v in value.items()
        }
        return {profile: count for profile, count in counts.items() if count != 0}
    names = [_profile(name, word) for word in words(name, value)]
    return {names[0]: None} if len(names) == 1 and isinstance(value, str) else dict(Counter(names))


def _indexes(name: str, value: Any) -> list[int] | None:
    if value is None or trimmed(value).lower() == "all":
        return None
    found: list[int] = []
    for first, _dash, last in (word.partition("-") for word in words(name, value)):
        ends = [whole_number(name, each, 0, _MOST_GPUS - 1) for each in (first, last or first)]
        found += range(min(ends), max(ends) + 1)
    return found


def _mig(name: str, value: Any) -> list[dict[str, Any]]:
    """Read entries of `gpus` and `profiles`. A layout alone is that of all GPUs."""
    value = _structure(name, value)
    if isinstance(value, Mapping) and {"gpus", "profiles"} & set(value):
        value = [value]
    if not isinstance(value, list | tuple) or not any(isinstance(each, Mapping) for each in value):
        return [{"gpus": None, "profiles": _profiles(name, value)}]
    entries: list[dict[str, Any]] = []
    for at, typed in enumerate(value):
        where = f"{name}[{at}]"
        entry = {choice(f"A key of {where}", k, ("gpus", "profiles")): v for k, v in mapping(where, typed).items()}
        if entry.get("profiles") is None:
            raise FleetError(f"{where} has no profiles. Give some, or false for whole GPUs.")
        gpus, profiles = _indexes(f"{where}.gpus", entry.get("gpus")), _profiles(f"{where}.profiles", entry["profiles"])
        entries.append({"gpus": gpus, "profiles": profiles})
    named = Counter(
        index for entry in entries for index in set(range(_MOST_GPUS) if entry["gpus"] is None else entry["gpus"])
    )
    if twice := [index for index, times in named.items() if times > 1]:
        raise FleetError(f"{name} gives GPU {min(twice)} more than one layout. Name each GPU in one entry.")
    return entries


class GpuVariables(Variables):
    """The settings of a host's GPUs."""

    def to_keep(self) -> dict[str, Any]:
        """A host keeps these from when they are made, in their own record, and not from when it verifies."""
        return {key: value for key, value in super().to_keep().items() if key not in GpuVariables.declared()}

    power_limit = variable(_or_absent(_watts, false_too=True), "Each GPU's power limit, in watts.", kept=True)
    clocks = variable(
        _or_absent(_clocks, false_too=True),
        "Lock the clock: MHz, `max`, or the lowest and the highest, as `1200,1410`.",
        kept=True,
    )
    ecc = variable(_or_absent(_switch), "Turn ECC on or off, which takes a reboot.", kept=True)
    compute_mode = variable(
        _or_absent(lambda name, value: choice(name, value, ("default", "exclusive-process", "prohibited"))),
        "`default`, `exclusive-process` or `prohibited`.",
        kept=True,
    )
    mig = variable(
        _or_absent(_mig),
        "A profile, a map of profiles to counts, `false`, or a list of `gpus` with their `profiles`.",
        kept=True,
    )
