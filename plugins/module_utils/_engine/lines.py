"""Ensure some lines in someone else's file, and comment out those that contradict them."""

from __future__ import annotations

import re

from .._resources import Resource

_BYTE_ORDER_MARK = "\ufeff"


def with_lines(text: str, resource: Resource) -> str:
    """The text with the resource's `lines` present, and those that match `comment_out` commented out.

    With `tables`, the file is TOML: `lines` belong above its first table, and the others each in their own.
    """
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    wanted: dict[str | None, list[str]] = {None: resource["lines"]}
    wanted.update(resource.get("tables", {}).items())
    parts: list[tuple[str | None, list[str]]] = [(None, [])]
    for line in re.findall(r"[^\n]*\n|[^\n]+", text[len(mark) :]):
        header = re.match(r"""\s*\[+\s*["']?([\w.-]+)["']?\s*\]+\s*(#|$)""", line) if "tables" in resource else None
        if header:
            parts.append((header[1], []))
        parts[-1][1].append(line)
    present = [name for name, _lines in parts]
    parts += [(name, [f"[{name}]{newline}"]) for name in wanted if name not in present]

    result: list[str] = []
    for name, lines in parts:
        ours = wanted.get(name, [])
        lines = _commented(lines, resource.get("comment_out"), ours)
        missing = [line + newline for line in ours if line not in map(str.strip, lines)]
        if name:
            result += lines[:1] + missing + lines[1:]
        elif resource.get("first"):
            result += missing + lines
        else:
            result += lines + missing
    # The file's last line may have had no newline.
    ended = [line if line.endswith("\n") else line + newline for line in result[:-1]]
    return mark + "".join(ended + result[-1:])


def _commented(lines: list[str], pattern: str | None, wanted: list[str]) -> list[str]:
    return [
        f"# {line}" if pattern and re.match(pattern, line) and line.strip() not in wanted else line for line in lines
    ]
