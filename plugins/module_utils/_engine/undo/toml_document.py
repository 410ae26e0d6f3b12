"""Parse a TOML text, and drop or change its settings while every other byte stays.

A node's Python may have no TOML parser. Numbers, booleans and dates are kept as they are written, since an undo only
compares them. Each table of an array of tables is kept under its index.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from .tree import MISSING, Key, Tree, get

_SPACE = re.compile(r"[ \t\ufeff]*")
_GAP = re.compile(r"(?:\s|#[^\n]*)*")
_LINE_END = re.compile(r"[ \t]*(?:#[^\n]*)?(?:\r?\n|\Z)")
_TEMPLATE_LINE = re.compile(r"\{\{[^\n]*\n?")
_STRING = re.compile(
    r'"""(?:[^\\]|\\.)*?""""{0,2}' + r"|'''.*?''''{0,2}" + r'|"(?:[^"\\\n]|\\.)*"' + r"|'[^'\n]*'", re.DOTALL
)
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_BARE_VALUE = re.compile(r"true|false|[+-]?(?:inf|nan)|\d{4}-\d\d-\d\d \d[\w:.+-]*|[+-]?\d[\w:.+-]*")
_ESCAPE = re.compile(r"\\(?:[ \t\r]*\n\s*|u([0-9A-Fa-f]{4})|U([0-9A-Fa-f]{8})|(.))")
_ESCAPED = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r", '"': '"', "\\": "\\"}


@dataclass(frozen=True)
class _Bare:
    """A value that is not a string, an array or a table."""

    text: str


@dataclass
class _Statement:
    """A header, a key with its value, or any other line. `value` is the span of the value in the whole text."""

    start: int
    end: int
    key: Key = ()
    value: tuple[int, int] | None = None


class TomlDocument:
    """A parsed text. Raises ValueError, with a line's number and none of its content, if it is not TOML.

    In a `template`, a line that starts with `{{` is passed over like a comment.
    """

    def __init__(self, text: str, template: bool = False) -> None:
        self.text = text
        self.data: Tree = {}
        self._at = 0
        self._statements: list[_Statement] = []
        self._defined: set[Key] = set()
        self._values: set[Key] = set()
        self._arrays: dict[Key, int] = {}
        table: Key = ()
        while self._at < len(text):
            statement = _Statement(self._at, self._at)
            self._take(_SPACE)
            if not (self._take(_LINE_END) or (template and self._take(_TEMPLATE_LINE))):
                if text.startswith("[", self._at):
                    table = statement.key = self._header()
                else:
                    statement.key, statement.value = self._setting(table)
                if self._take(_LINE_END) is None:
                    raise self._error("there is more after the statement")
            statement.end = self._at
            self._statements.append(statement)

    def rewritten(self, wanted: Tree) -> str:
        """The text without what `wanted` lacks, and with its values. No key is added."""
        parts: list[str] = []
        for statement in self._statements:
            value = get(wanted, statement.key)
            if value is MISSING:
                # The empty line above a header goes with it.
                if not statement.value and parts and not parts[-1].strip():
                    parts[-1] = ""
                parts.append("")
            elif statement.value and value != get(self.data, statement.key):
                start, end = statement.value
                parts.append(self.text[statement.start : start] + _spelt(value) + self.text[end : statement.end])
            else:
                parts.append(self.text[statement.start : statement.end])
        return "".join(parts)

    def _error(self, what: str) -> ValueError:
        line = self.text.count("\n", 0, self._at) + 1
        return ValueError(f"in line {line}, {what}")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self._at)
        if match:
            self._at = match.end()
        return match

    def _skip(self, sign: str) -> bool:
        self._take(_SPACE)
        found = self.text.startswith(sign, self._at)
        if found:
            self._at += len(sign)
            self._take(_SPACE)
        return found

    def _expect(self, sign: str) -> None:
        if not self._skip(sign):
            raise self._error(f"'{sign}' is missing")

    def _key(self) -> Key:
        parts: list[str] = []
        while not parts or self._skip("."):
            if bare := self._take(_BARE_KEY):
                parts.append(bare[0])
            elif quoted := self._take(_STRING):
                parts.append(self._unquoted(quoted[0]))
            else:
                raise self._error("a key is missing")
        return tuple(parts)

    def _header(self) -> Key:
        is_array = self._skip("[[")
        if not is_array:
            self._expect("[")
        *parents, name = self._key()
        self._expect("]]" if is_array else "]")
        key: Key = ()
        for part in parents:
            key += (part,)
            if key in self._arrays:
                key += (str(self._arrays[key]),)
        key += (name,)
        if is_array and (key in self._arrays or get(self.data, key) is MISSING):
            self._defined.add(key)
            self._arrays[key] = self._arrays.get(key, -1) + 1
            key += (str(self._arrays[key]),)
        elif is_array or key in self._defined:
            raise self._error("a table is defined again")
        self._defined.add(key)
        self._table(key)
        return key

    def _table(self, key: Key) -> Tree:
        table = self.data
        for depth, part in enumerate(key, 1):
            if key[:depth] in self._values:
                raise self._error("a value is used as a table")
            table = table.setdefault(part, {})
        return table

    def _setting(self, table: Key) -> tuple[Key, tuple[int, int]]:
        key = table + self._key()
        self._expect("=")
        start, parent = self._at, self._table(key[:-1])
        if key[-1] in parent:
            raise self._error("a key is set again")
        parent[key[-1]] = self._value()
        self._values.add(key)
        self._defined.update(key[:depth] for depth in range(len(table), len(key)))
        return key, (start, len(self.text[: self._at].rstrip(" \t")))

    def _value(self) -> Any:
        if quoted := self._take(_STRING):
            return self._unquoted(quoted[0])
        if bare := self._take(_BARE_VALUE):
            return _Bare(bare[0])
        if self._skip("["):
            return self._array()
        if self._skip("{"):
            return self._inline_table()
        raise self._error("a value is missing or malformed")

    def _array(self) -> list[Any]:
        items = []
        self._take(_GAP)
        while not self._skip("]"):
            items.append(self._value())
            self._take(_GAP)
            if not self.text.startswith("]", self._at):
                self._expect(",")
                self._take(_GAP)
        return items

    def _inline_table(self) -> Tree:
        table: Tree = {}
        while not self._skip("}"):
            if table:
                self._expect(",")
            *parents, name = self._key()
            self._expect("=")
            parent = table
            for part in parents:
                parent = parent.setdefault(part, {})
                if not isinstance(parent, dict):
                    raise self._error("a value is used as a table")
            if name in parent:
                raise self._error("a key is set again")
            parent[name] = self._value()
        return table

    def _unquoted(self, token: str) -> str:
        body = re.sub(r"\A\r?\n", "", token[3:-3]) if token[:3] in ('"""', "'''") else token[1:-1]
        return body if token[0] == "'" else _ESCAPE.sub(self._unescaped, body)

    def _unescaped(self, escape: re.Match[str]) -> str:
        if escape[1] or escape[2]:
            return chr(int(escape[1] or escape[2], 16))
        if escape[3] and escape[3] not in _ESCAPED:
            raise self._error("a string has an unknown escape")
        return _ESCAPED.get(escape[3], "")


def _spelt(value: Any) -> str:
    """A value as TOML, on one line."""
    if isinstance(value, _Bare):
        return value.text
    if isinstance(value, list):
        return f"[{', '.join(map(_spelt, value))}]"
    if isinstance(value, dict):
        members = [f"{key if _BARE_KEY.fullmatch(key) else _spelt(key)} = {_spelt(one)}" for key, one in value.items()]
        return f"{{{', '.join(members)}}}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
