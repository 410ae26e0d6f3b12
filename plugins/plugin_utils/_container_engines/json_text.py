"""Set keys in someone else's JSON file and keep every other byte."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import check_shape, too_deep
from .tables import Changes, Key, changed, differing

_BOM = "\ufeff"
_DECODER = json.JSONDecoder()
_BETWEEN = " \t\r\n,:"


@dataclass(frozen=True)
class _Member:
    value_start: int
    end: int


def parse(path: str, text: str) -> dict[str, Any]:
    """Parse a JSON object. An empty file means no settings, as it does for Docker."""
    try:
        data = json.loads(text.removeprefix(_BOM)) if text.removeprefix(_BOM).strip() else {}
    except json.JSONDecodeError as error:
        raise FleetError(f"{path} is not valid JSON: {error}. Mend the file, then run again.") from None
    except RecursionError:
        raise too_deep(path) from None
    check_shape(path, data)
    if not isinstance(data, dict):
        raise FleetError(f"{path} does not hold a JSON object. Mend the file, then run again.")
    return data


def edit(path: str, text: str, changes: Changes) -> str:
    before = parse(path, text)
    changes = differing(before, changes)
    if not changes:
        return text
    try:
        wanted = changed(before, changes)
    except TypeError as error:
        raise FleetError(f"In {path}, {error} is not an object. Mend the file, then run again.") from None
    if "{" not in text:
        return json.dumps(wanted, indent=2) + "\n"
    for key, value in changes.items():
        text = _set(text, text.index("{"), key, value)
    if parse(path, text) != wanted:
        keys = ", ".join(map(".".join, changes))
        raise FleetError(f"Could not edit {path} without changing other settings. Set these by hand: {keys}.")
    return text


def _members(text: str, brace: int) -> dict[str, _Member]:
    members = {}
    at = _skip(text, brace + 1)
    while text[at] != "}":
        name, after_name = _DECODER.raw_decode(text, at)
        value_start = _skip(text, after_name)
        end = _DECODER.raw_decode(text, value_start)[1]
        members[name] = _Member(value_start, end)
        at = _skip(text, end)
    return members


def _skip(text: str, at: int) -> int:
    return len(text) - len(text[at:].lstrip(_BETWEEN))


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _set(text: str, brace: int, key: Key, value: Any) -> str:
    members = _members(text, brace)
    member = members.get(key[0])
    if member and len(key) > 1:
        return _set(text, member.value_start, key[1:], value)
    if member:
        return text[: member.value_start] + json.dumps(value) + text[member.end :]

    # New members go first. After the last one they would add a comma to a line that is not ours.
    addition = changed({}, {key: value})
    first = _skip(text, brace + 1)
    has_lines = "\n" in text[brace:first]
    if members and not has_lines:
        return f"{text[:first]}{json.dumps(addition)[1:-1]}, {text[first:]}"
    first_indented = re.search(r'\n([ \t]+)"', text)
    step = first_indented.group(1) if first_indented else "  "
    newline = "\r\n" if "\r\n" in text else "\n"
    outer = _indent(text, brace)
    indent = _indent(text, first) if members else outer + step
    lines = json.dumps(addition, indent=step).split("\n")[1:-1]
    block = "".join(newline + indent + line.removeprefix(step) for line in lines)
    if members:
        ending = ","
    elif has_lines:
        ending = ""
    else:
        ending = newline + outer
    return text[: brace + 1] + block + ending + text[brace + 1 :]
