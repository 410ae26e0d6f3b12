"""Take one edit of ours out of a file, by the structure that the file has. The owner's later edits stay."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Callable, NamedTuple, Union

from ..._errors import FleetError
from ..._state import FileEdit
from .. import grub
from . import runtime_tables, tree
from .by_line import revert
from .json_document import JsonDocument
from .toml_document import TomlDocument

_Parser = Callable[[str], Union[JsonDocument, TomlDocument]]
_HEADER = re.compile(r"""^[ \t]*\[[\w"'\[]""", re.MULTILINE)


class TangledError(FleetError):
    """The owner's edits can't be told from ours."""


class Undone(NamedTuple):
    """A file's new text, and the owner's settings that could not stay without ours."""

    text: str | None
    lost: list[str]


def without(path: str, edit: FileEdit, current: str | None) -> Undone:
    """A file's text without one edit. Raises FleetError if the file no longer parses, or TangledError."""
    if current == edit["after"]:
        return Undone(edit["before"], [])
    if current is None or current == edit["before"]:
        return Undone(current, [])
    before, after = edit["before"] or "", edit["after"] or ""
    if path == grub.DEFAULTS:
        return Undone(_by_argument(before, after, current), [])
    if structure := _format(before, after):
        name, parse = structure
        try:
            parse(current)
        except (ValueError, RecursionError) as error:
            raise FleetError(
                f"{path} is not valid {name}, so our settings can't be taken out of it: {error}. Mend the file, then "
                "run again."
            ) from None
        undone = _by_key(parse, before, after, current)
    else:
        undone = _by_line(before, after, current)
    if not undone:
        raise TangledError(f"{path}: our settings are mixed with later edits; remove them by hand")
    return undone


def _format(before: str, after: str) -> tuple[str, _Parser] | None:
    """The name and the parser of the file's format. Its text tells, since a unit may give its file any name."""
    formats: list[tuple[str, _Parser]] = [("JSON", JsonDocument)]
    if re.search(r"^imports\s*=", after, re.MULTILINE) or _HEADER.search(before + after):
        formats.append(("TOML", functools.partial(TomlDocument, template="{{" in before + after)))
    for name, parse in formats:
        with contextlib.suppress(ValueError, RecursionError):
            parse(before)
            parse(after)
            return name, parse
    return None


def _by_key(parse: _Parser, before: str, after: str, current: str) -> Undone | None:
    document = parse(current)
    old, ours = parse(before).data, parse(after).data
    wanted = tree.reverted(old, ours, document.data)
    lost = [".".join(key) for key in runtime_tables.make_whole(wanted, old, ours, document.data)]
    # Going by line comes first, since it brings back a line that we commented out, and a value as it was spelt. It
    # would take a template's own lines too, which are no settings.
    by_line = None if "{{" in after else revert(before, after, current)
    with contextlib.suppress(ValueError):
        if by_line is not None and parse(by_line).data == wanted:
            return Undone(by_line, lost)
    text = document.rewritten(wanted)
    with contextlib.suppress(ValueError):
        if dict(tree.leaves(parse(text).data)) == dict(tree.leaves(wanted)):
            return Undone(text, lost)
    return None


def _by_line(before: str, after: str, current: str) -> Undone | None:
    """Undo in a file that has no parser. None where a line of the owner's would come under another header."""
    text = revert(before, after, current)
    if text is None or _under_headers(text) - _under_headers(current) - _under_headers(before):
        return None
    return Undone(text, [])


def _under_headers(text: str) -> set[tuple[str, str]]:
    """Each line that is not empty or a comment, with the nearest header at or above it."""
    found, header = set(), ""
    for line in map(str.strip, text.splitlines()):
        if _HEADER.match(line):
            header = line
        if line and not line.startswith("#"):
            found.add((header, line))
    return found


def _assignments(text: str) -> list[re.Match[str]]:
    found = [match for name in grub.ARGUMENT_VARIABLES for match in grub.assignments(grub.DEFAULTS, text, name)]
    return sorted(found, key=lambda match: match.start())


def _arguments(text: str) -> list[str]:
    return [word for match in _assignments(text) for word in re.findall(r"""[^\s"']+""", match["value"])]


def _by_argument(before: str, after: str, current: str) -> str:
    """Undo in GRUB's defaults, where our kernel arguments share a line with the owner's."""
    old, ours = _arguments(before), _arguments(after)
    text = current
    for word in [word for word in ours if word not in old]:
        pattern = re.compile(rf""" ?(?<![^\s"']){re.escape(word)}(?![^\s"'])""")
        for match in reversed(_assignments(text)):
            value, count = pattern.subn("", match["value"], count=1)
            if count:
                text = text[: match.start("value")] + value + text[match.end("value") :]
                break
    missing = " ".join(word for word in old if word not in ours and word not in _arguments(text))
    if missing and _assignments(text):
        last = _assignments(text)[-1]
        text = text[: last.start("value")] + grub.appended(last["value"], missing) + text[last.end("value") :]
    # Going by line also removes an assignment that we added.
    by_line = revert(before, after, current)
    return by_line if by_line is not None and _arguments(by_line) == _arguments(text) else text
