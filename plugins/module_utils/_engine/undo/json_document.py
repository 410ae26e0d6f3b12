"""Parse a JSON object, and drop or change its members while every other byte stays."""

from __future__ import annotations

import json
import re

from .tree import Tree

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")


class JsonDocument:
    """A parsed text. Raises ValueError if it is not a JSON object. An empty text has no settings, as for Docker."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.data: Tree = json.loads(text.lstrip("\ufeff") if text.strip("\ufeff \t\r\n") else "{}")
        if not isinstance(self.data, dict):
            raise ValueError("it holds no object")

    def rewritten(self, wanted: Tree) -> str:
        """The text without what `wanted` lacks, and with its values. No key is added."""
        if "{" not in self.text:
            return self.text
        start = self.text.index("{")
        end = _DECODER.raw_decode(self.text, start)[1]
        return self.text[:start] + _object(self.text[start:end], wanted) + self.text[end:]


def _next_token(text: str, at: int) -> int:
    gap = _BETWEEN.match(text, at)
    return gap.end() if gap else at


def _object(text: str, wanted: Tree) -> str:
    """One object's text, from brace to brace, made to hold `wanted`."""
    kept: list[str] = []
    end = 1
    first = start = _next_token(text, end)
    while text[start] != "}":
        separator = text[end:start] if kept else text[1:first]
        name, after_name = _DECODER.raw_decode(text, start)
        value_start = _next_token(text, after_name)
        value, end = _DECODER.raw_decode(text, value_start)
        if name in wanted:
            spelt = text[value_start:end]
            if isinstance(value, dict) and isinstance(wanted[name], dict):
                spelt = _object(spelt, wanted[name])
            elif value != wanted[name]:
                spelt = json.dumps(wanted[name])
            kept.append(separator + text[start:value_start] + spelt)
        start = _next_token(text, end)
    return "{" + "".join(kept) + text[end:]
