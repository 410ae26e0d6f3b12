"""Hold what a run is about to do against a saved plan. Less than the plan is always fine."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...module_utils._errors import FleetError
from .._base.intents import Intent
from .._base.phrases import abridged

_MOST_NAMED = 5


def unheld(changes: Sequence[Intent], planned: Sequence[Intent]) -> list[Intent]:
    held = {(*_subject(each), each["digest"]) for each in planned}
    return [each for each in changes if (*_subject(each), each["digest"]) not in held]


def unheard_of(changes: Sequence[Intent], planned: Sequence[Intent]) -> list[Intent]:
    """The changes to things that the plan does not touch at all."""
    touched = set(map(_subject, planned))
    return [each for each in changes if _subject(each) not in touched]


def other_variables(
    now: Mapping[str, str], planned: Sequence[Mapping[str, str]], among: Collection[str] = ()
) -> list[str]:
    """Sentences on the variables that are not as they were. With `among`, only those count."""
    then = {each["name"]: each["digest"] for each in planned}
    names = [name for name in sorted({*now, *then}) if now.get(name) != then.get(name) and (not among or name in among)]
    how = {(True, True): "has another value than", (True, False): "is set, unlike", (False, True): "is unset, unlike"}
    return [f"{name} {how[name in now, name in then]} in the plan" for name in names]


def described(changes: Sequence[Intent], planned: Sequence[Intent]) -> list[str]:
    """Sentences on changes that the plan lacks, each with what the plan has in its place."""
    instead = {_subject(each): each["change"] for each in planned}
    lines = []
    for each in sorted(changes, key=lambda each: each["type"] not in ("package", "release")):
        line, other = words(each), instead.get(_subject(each))
        if other == each["change"]:
            line += ", with other content than in the plan"
        elif other:
            line += f", where the plan has: {other}"
        lines.append(line)
    return lines


def words(change: Mapping[str, Any]) -> str:
    if change["type"] in ("step", "release"):
        return f"{change['part']}: {change['change'] or change['name']}"
    return f"{change['part']}: {change['type']} {change['name']}: {change['change']}"


def refuse(plan_id: str, differences: Sequence[str]) -> None:
    if differences:
        listed = abridged(list(dict.fromkeys(differences)), _MOST_NAMED, "\n- ")
        raise FleetError(
            f"The plan {plan_id} does not hold this:\n- {listed}\n"
            "Put back what has changed since, leave it out with --limit or --tags, or plan again."
        )


def _subject(change: Intent) -> tuple[str, str, str]:
    return change["part"], change["type"], change["name"]
