"""Set keys in someone else's TOML file and keep every other byte.

tomlkit rewrites only the statement that holds a key; given a whole file it may regroup tables. The result is then
read by a second parser, and must be the old data with our changes and nothing else.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import check_shape, dig, too_deep
from .tables import Changes, Key, changed, differing

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

try:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError
except ImportError:
    HAS_TOMLKIT = False
else:
    HAS_TOMLKIT = True

_BOM = "\ufeff"


@dataclass
class _Statement:
    """A header, a key with its value, or an empty or comment line."""

    text: str
    table: Key
    key: Key | None = None
    is_header: bool = False


def parse(path: str, text: str) -> dict[str, Any]:
    try:
        data = tomllib.loads(text.removeprefix(_BOM))
    except tomllib.TOMLDecodeError as error:
        raise FleetError(f"{path} is not valid TOML: {error}. Mend the file, then run again.") from None
    except RecursionError:
        raise too_deep(path) from None
    check_shape(path, data)
    return data


def edit(path: str, text: str, changes: Changes) -> str:
    before = parse(path, text)
    changes = differing(before, changes)
    if not changes:
        return text
    if not HAS_TOMLKIT:
        raise FleetError(f"To edit {path}, the control machine needs tomlkit. Install requirements.txt.")
    try:
        wanted = changed(before, changes)
    except TypeError as error:
        raise FleetError(f"In {path}, {error} is not a table. Mend the file, then run again.") from None

    newline = "\r\n" if "\r\n" in text else "\n"
    body = text.removeprefix(_BOM)
    statements = _split(body if not body or body.endswith("\n") else body + newline)
    try:
        for key in sorted(changes, key=len):
            _set(statements, key, changes[key], newline)
        result = "".join(statement.text for statement in statements)
        verified = tomllib.loads(result) == wanted
    except (TOMLKitError, tomllib.TOMLDecodeError):
        verified = False
    if not verified:
        keys = ", ".join(map(_dotted, changes))
        raise FleetError(f"Could not edit {path} without changing other settings. Set these by hand: {keys}.")
    return text[: len(text) - len(body)] + result


def render(changes: Changes) -> str:
    return edit("a new file", "", changes)


def _split(text: str) -> list[_Statement]:
    """Split TOML text into statements. A statement is the shortest run of lines that is TOML by itself."""
    statements: list[_Statement] = []
    current: Key = ()
    chunk = ""
    for line in text.split("\n")[:-1]:
        chunk += line + "\n"
        try:
            data = tomllib.loads(chunk)
        except tomllib.TOMLDecodeError:
            continue
        if not data:
            statements.append(_Statement(chunk, current))
        elif chunk.lstrip().startswith("["):
            current = _header(data)
            statements.append(_Statement(chunk, current, is_header=True))
        else:
            statements.append(_Statement(chunk, current, (*current, *_written_key(chunk))))
        chunk = ""
    return statements


def _header(data: Any) -> Key:
    key: Key = ()
    while isinstance(data, dict) and data:
        ((name, data),) = data.items()
        key += (name,)
    return key


def _written_key(chunk: str) -> Key:
    """The key of a statement: what stands before the first equals sign that is outside quotes."""
    for at in (at for at, character in enumerate(chunk) if character == "="):
        try:
            return _header(tomllib.loads(f"{chunk[:at]} = 0"))
        except tomllib.TOMLDecodeError:
            continue
    return ()


def _set(statements: list[_Statement], key: Key, value: Any, newline: str) -> None:
    holder = next((s for s in statements if s.key and key[: len(s.key)] == s.key), None)
    if holder:
        holder.text = _rewritten(holder, key, value)
        return

    parent = key[:-1]
    # A table that dotted keys made may have no header, so its new keys are dotted too.
    places = [
        at
        for at, s in enumerate(statements)
        if (s.is_header and s.table == parent)
        or (s.key and len(s.table) <= len(parent) < len(s.key) and s.key[: len(parent)] == parent)
    ]
    if places:
        at, neighbour = places[-1] + 1, statements[places[-1]]
        indent = neighbour.text[: len(neighbour.text) - len(neighbour.text.lstrip(" \t"))]
        section = neighbour.table
        if neighbour.is_header:
            indent += "  "
    elif parent:
        gap = newline if statements and statements[-1].text.strip() else ""
        statements.append(_Statement(f"{gap}[{_dotted(parent)}]{newline}", parent, is_header=True))
        at, indent, section = len(statements), "  ", parent
    else:
        at, indent, section = 0, "", ()
    line = f"{indent}{_dotted(key[len(section) :])} = {_value(value).as_string()}{newline}"
    statements.insert(at, _Statement(line, section, key))


def _rewritten(statement: _Statement, key: Key, value: Any) -> str:
    """The statement's text with a new value for `key`, which may lie inside its inline table."""
    document = tomlkit.parse(statement.text)
    parent: Any = document
    *parents, name = key[len(statement.table) :]
    for part in parents:
        if part not in parent:
            parent[part] = tomlkit.inline_table()
        parent = parent[part]
    old = dig(parent, name)
    if isinstance(old, list) and isinstance(value, list) and value[:-1] == old:
        old.append(value[-1])
    else:
        parent[name] = _value(value)
    return document.as_string()


def _value(value: Any) -> Any:
    holder = tomlkit.array()
    holder.append(value)
    return tomlkit.item(value) if isinstance(value, bool) else holder[0]


def _dotted(key: Key) -> str:
    return ".".join(tomlkit.key(part).as_string() for part in key)
