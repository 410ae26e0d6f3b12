"""The names of the collection's variables, and the refusal of names that only look like them."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import nearest
from .catalog import ROLES, SECTIONS, NameCheck

OWN = NameCheck.own_variables.name
# The fleet-wide variables, and the name under which the role accel_node registers its result.
FLEET = frozenset(
    {"accel_node_result", *(name for section in SECTIONS for group in section.groups for name in group.names())}
)
_KNOWN = FLEET.union(*(group.names() for group in ROLES.values()))
# AWX hands a job's artifacts to the next job of a workflow as extra variables.
ARTIFACTS = ("accel_fleet", "accel_report", "accel_plan_page")
_MOST_NAMED = 10


def is_known(name: str) -> bool:
    return name in _KNOWN


def refuse_misspelt(variables: Mapping[str, Any], own: Iterable[str] = ()) -> None:
    """Raise if a variable's name looks like one of the collection's but is not.

    `own` are patterns for the user's own names. No value is templated. Hosts with the same mistakes get the same
    message.
    """
    patterns, found = [*own, *ARTIFACTS], {}
    for name in map(str, variables):
        if name.startswith(("ansible_", "_")) or is_known(name):
            continue
        meant = _meant(name)
        if meant is None and not name.startswith("accel_"):
            continue
        value = variables[name]
        registered = isinstance(value, Mapping) and "changed" in value
        if not registered and not any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
            found[name] = f"{name} is not a variable of accel.fleet." + (f" Did you mean {meant}?" if meant else "")
    if found:
        lines = [found[name] for name in sorted(found)[:_MOST_NAMED]]
        if len(found) > len(lines):
            lines.append(f"Nor are {len(found) - len(lines)} more.")
        raise FleetError(" ".join([*lines, f"If a variable is your own, list it in {OWN}."]))


def _meant(name: str) -> str | None:
    """The known variable that `name` is probably a misspelling of, or None.

    Other projects use the roles' prefixes too, so under those only a near miss counts.
    """
    parts = name.strip("\ufeff ").lower().replace("-", "_").split("_")
    candidates = []
    for prefix in (*ROLES, "accel"):
        size = prefix.count("_") + 1
        head, tail = "_".join(parts[:size]), "_".join(parts[size:])
        if not tail or not _one_slip_apart(head, prefix):
            continue
        names = sorted(FLEET) if prefix == "accel" else ROLES[prefix].names()
        tails = [known.removeprefix(f"{prefix}_") for known in names]
        if head != prefix:
            cutoff = 1.0
        elif prefix.startswith("accel"):
            cutoff = 0.6
        else:
            cutoff = 0.8
        if near := nearest(tail, tails, cutoff):
            candidates.append(f"{prefix}_{near}")
    return nearest(name, candidates, 0)


def _one_slip_apart(typed: str, word: str) -> bool:
    """Whether the words are equal but for at most one letter that is missing, added, changed or moved."""

    def shortened(whole: str) -> set[str]:
        return {whole[:at] + whole[at + 1 :] for at in range(len(whole) + 1)}

    return abs(len(typed) - len(word)) <= 1 and not shortened(typed).isdisjoint(shortened(word))
