"""The lines of Slurm's files as its own parser reads them (src/common/parse_config.c), with each value's place."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple

_PAIR = re.compile(r'(?<!\S)([\w.]+)\s*=\s*(?:"([^"]*)"|(\S+))')
_BEFORE_COMMENT = re.compile(r"(?:\\.|[^#\\])*\\?")


class LineValue(NamedTuple):
    """The value of one key in a line.

    `start` and `end` are its place in the line's text, within any quotes. The pair reaches from `key` to `last`.
    """

    text: str
    key: int
    start: int
    end: int
    last: int


class Line:
    """One line, with the lines that continue it. `text` has all its bytes, and `end` its last line end."""

    def __init__(self, text: str) -> None:
        self.text = text.rstrip("\r\n")
        self.end = text[len(self.text) :]
        places: list[int] = []
        offset = 0
        for physical in self.text.split("\n"):
            content = _content(physical)
            places += range(offset, offset + len(content) - _continues(content))
            offset += len(physical) + 1
        self.words = "".join(self.text[at] for at in places)
        # By key, in lower case and in the line's order.
        self.values: dict[str, LineValue] = {}
        for pair in _PAIR.finditer(self.words):
            start, end = pair.span(pair.lastindex or 0)
            last = places[pair.end() - 1] + 1
            value = LineValue(self.words[start:end], places[pair.start()], places[start], places[end - 1] + 1, last)
            self.values[pair[1].lower()] = value

    def __str__(self) -> str:
        return self.text + self.end

    def get(self, key: str) -> str:
        return self.values[key].text if key in self.values else ""

    @property
    def first_key(self) -> str:
        return next(iter(self.values), "")

    @property
    def included(self) -> str | None:
        match = re.match(r"\s*include\s+(\S+)", self.words, re.IGNORECASE)
        return match[1] if match else None

    def replaced(self, start: int, end: int, text: str) -> Line:
        return Line(self.text[:start] + text + self.text[end:] + self.end)

    def with_value(self, key: str, text: str) -> Line:
        return self.replaced(self.values[key].start, self.values[key].end, text)


def read_lines(text: str) -> Iterator[Line]:
    pending = ""
    for physical in re.findall(r"[^\n]*\n|[^\n]+", text):
        pending += physical
        if not _continues(_content(physical)):
            yield Line(pending)
            pending = ""
    if pending:
        yield Line(pending)


def _content(physical: str) -> str:
    return _BEFORE_COMMENT.findall(physical.rstrip("\n"))[0].rstrip()


def _continues(content: str) -> bool:
    return (len(content) - len(content.rstrip("\\"))) % 2 == 1
