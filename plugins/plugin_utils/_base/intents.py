"""A change as a saved plan holds it: in words for a reader, and with a digest by which a later run knows it again."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from .nested import plain

# What only finishes or records an earlier step, and so needs no place in a plan.
_BOOKKEEPING = ("recover the release", "record which values")


class Intent(TypedDict):
    # A host's component, an operator, `pools` or `fabric`.
    part: str
    type: str
    name: str
    change: str
    needs: str
    # Of what it leads to, and not of where it starts. So it stays the same when a killed run resumes.
    digest: str


def intent(part: str, kind: str, name: str, change: str, digest: str = "", needs: str = "none") -> Intent:
    return {"part": part, "type": kind, "name": name, "change": change, "needs": needs, "digest": digest}


def digest_of(value: Any, length: int = 12) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True, default=repr).encode()).hexdigest()[:length]


def of_cluster(
    part: str, steps: Iterable[str], diffs: Iterable[Mapping[str, str]], labels: Mapping[str, Any]
) -> list[Intent]:
    """The intents of a stage's steps and diffs, in which secrets are hidden already. `labels` are by Node."""
    added = {diff["after_header"].partition(": ")[0]: digest_of(_added_lines(diff)) for diff in diffs}
    found = []
    for step in steps:
        if release := re.fullmatch(r"(?:install|upgrade) the release (\S+) .* (\S+)", step):
            found.append(intent(part, "release", release[1], step, release[2]))
            found.append(
                intent(part, "values", release[1], "set", added.get(f"values of the release {release[1]}", ""))
            )
        elif write := re.fullmatch(r"(create|update|restore|delete) ([A-Z]\w* \S+)", step):
            gone = write[1] == "delete"
            found.append(intent(part, "object", write[2], write[1], "gone" if gone else added.get(write[2], "")))
        elif not step.startswith(("label ", *_BOOKKEEPING)):
            found.append(intent(part, "step", step, ""))
    for node, wanted in labels.items():
        found += [
            intent(part, "label", node, f"{key}={value or ''}", digest_of([key, value]))
            for key, value in wanted.items()
        ]
    return found


def _added_lines(diff: Mapping[str, str]) -> list[str]:
    return sorted(set(diff["after"].splitlines()) - set(diff["before"].splitlines()))
