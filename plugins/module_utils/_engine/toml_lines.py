"""Read the plain values of a TOML text. A node's Python may have no TOML parser."""

from __future__ import annotations

import re

_PART = r"""[\w-]+|"[^"]*"|'[^']*'"""
_KEY = rf"(?:{_PART})(?:\s*\.\s*(?:{_PART}))*"
_TABLE = re.compile(rf"\[+\s*({_KEY})\s*\]")
_SETTING = re.compile(rf"""({_KEY})\s*=\s*("[^"]*"|'[^']*'|\[[^\]]*\]|[^\s#]+)""")


def settings(text: str) -> dict[tuple[str, ...], str]:
    """Each value that stands on one line, without its quotes, by its tables and key. Inline tables are not opened."""
    found: dict[tuple[str, ...], str] = {}
    table: tuple[str, ...] = ()
    for line in (line.strip() for line in text.lstrip("\ufeff").splitlines()):
        if header := _TABLE.match(line):
            table = _parts(header[1])
        elif setting := _SETTING.match(line):
            found[table + _parts(setting[1])] = setting[2].strip("\"'")
    return found


def _parts(key: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(_PART, key))
