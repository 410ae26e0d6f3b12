"""Put our part into the text of one of Slurm's files, and take it out again byte for byte.

The file itself says what is ours: a block at its top, and a comment at the end of each line that we have added to.
So no record is needed, and what the site changes in such a line stays.
"""

from __future__ import annotations

import itertools
import re
from typing import Iterator, Mapping, Sequence

from .._errors import FleetError
from . import hostlist
from .lines import Line, read_lines

BEGIN, END = "# BEGIN accel.fleet", "# END accel.fleet"
_CREATED = ", which made this file"
_WARNING = ". Changes within this block are overwritten."
_BLOCK = re.compile(rf"^{BEGIN}([^\n]*)\n(.*?)^{END}[^\n]*(\n|\Z)", re.MULTILINE | re.DOTALL)
_ADDED, _SPLIT = " # accel.fleet added gpu", " # accel.fleet split "
_MARKS = re.compile(rf"({_ADDED}[^\s#]*)?(?:{_SPLIT}([^#\r\n]*?))?(?=\s*(#|$))")
# The keys whose lists go name by name with NodeName's.
_PARALLEL = {key.lower(): key for key in ("NodeName", "NodeHostname", "NodeAddr", "BcastAddr", "Port")}


def block_of(text: str | None) -> list[str]:
    match = _BLOCK.search(text or "")
    return match[2].splitlines() if match else []


def with_block(text: str | None, lines: Sequence[str]) -> str | None:
    """A file's text with our lines in a marked block at its top. None stands for no file."""
    if not lines:
        return text
    begin = BEGIN + (_CREATED if text is None else "") + _WARNING
    return "\n".join([begin, *lines, END, text or ""])


def without_ours(path: str, text: str | None) -> str | None:
    """The file as the site has it."""
    if text is None or "accel.fleet" not in text:
        return text
    block = _BLOCK.search(text)
    rest = text[: block.start()] + text[block.end() :] if block else text
    if re.search(f"^({BEGIN}|{END})", rest, re.MULTILINE):
        raise FleetError(
            f"{path} has lost or doubled a line `{BEGIN}` or `{END}`. Mend that, or delete the whole block."
        )
    rest = "".join(map(str, _joined([_unmarked(line) for line in read_lines(rest)])))
    return None if block and _CREATED in block[1] and not rest else rest


def is_gpu(entry: str) -> bool:
    return entry.partition(":")[0].lower() == "gpu"


def with_gres_type(line: Line) -> Line:
    """A line that sets GresTypes, with gpu among them."""
    end = line.values["grestypes"].end
    return _marked(line.replaced(end, end, ",gpu"), _ADDED)


def with_gres(line: Line, wanted: Mapping[str, str], inherited: str) -> list[Line]:
    """A line of nodes with each one's GPUs in its Gres. It is split where its nodes differ.

    `inherited` is the Gres of the last NodeName=DEFAULT, which a line loses once it has its own.
    """
    names = hostlist.expand(line.get("nodename"))
    groups: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        groups.setdefault(wanted.get(name, ""), []).append(at)
    lists = _parallel_lists(line, len(names)) if len(groups) > 1 else {}
    origin = _SPLIT + " ".join(f"{_PARALLEL[key]}={line.get(key)}" for key in lists) if lists else ""
    pieces = []
    for gres, members in groups.items():
        piece = line
        for key, items in lists.items():
            chosen = [items[at] for at in members]
            piece = piece.with_value(key, f"[{','.join(chosen)}]" if key == "port" else hostlist.compress(chosen))
        copied = f",{inherited}" if inherited and "gres" not in piece.values else ""
        if gres and "gres" in piece.values:
            piece = piece.replaced(piece.values["gres"].end, piece.values["gres"].end, f",{gres}")
        elif gres:
            last = max(value.last for value in piece.values.values())
            piece = piece.replaced(last, last, f" Gres={gres}{copied}")
        pieces.append(_marked(piece, (_ADDED + copied if gres else "") + origin))
    return [Line(piece.text + (line.end or "\n")) for piece in pieces[:-1]] + pieces[-1:]


def _parallel_lists(line: Line, count: int) -> dict[str, list[str]]:
    def items(key: str) -> list[str]:
        return hostlist.expand(f"[{line.get(key).strip('[]')}]" if key == "port" else line.get(key))

    lists = {key: items(key) for key in _PARALLEL if key in line.values}
    return {key: each for key, each in lists.items() if len(each) >= count}


def _marked(line: Line, mark: str) -> Line:
    return Line(line.text + mark + line.end)


def _unmarked(line: Line) -> tuple[Line, str]:
    """The line without our GPUs and our comment, and the values of the line that it was split from."""
    marks = next((each for each in _MARKS.finditer(line.text) if each[0]), None) if line.values else None
    if not marks:
        return line, ""
    line = line.replaced(marks.start(), marks.end(), "")
    key = "gres" if line.first_key == "nodename" else "grestypes"
    if marks[1] and key in line.values:
        line = _without_gpus(line, key, marks[1].split(",")[1:])
    return line, marks[2] or ""


def _without_gpus(line: Line, key: str, inherited: list[str]) -> Line:
    value = line.values[key]
    entries = value.text.split(",")
    others = [entry for entry in entries if not is_gpu(entry)]
    if others == inherited or not others:
        return line.replaced(max(value.key - 1, 0), value.last, "")
    if entries[: len(others)] == others:
        return line.replaced(value.end - len(value.text) + len(",".join(others)), value.end, "")
    return line.with_value(key, ",".join(others))


def _joined(lines: list[tuple[Line, str]]) -> Iterator[Line]:
    """Make one line again of the pieces of each, unless the site has since made them differ."""
    for origin, group in itertools.groupby(lines, key=lambda each: each[1]):
        pieces, whole = [line for line, _origin in group], Line(origin)
        restored = list(pieces)
        for key in whole.values:
            restored = [line.with_value(key, whole.get(key)) if key in line.values else line for line in restored]
        if origin and len({line.text for line in restored}) == 1 and _rows(pieces, whole) == _rows([whole], whole):
            yield restored[-1]
        else:
            yield from pieces


def _rows(lines: Sequence[Line], keys: Line) -> list[tuple[str, ...]]:
    """Each node with its own address and port."""
    lists = [_parallel_lists(line, 1) for line in lines]
    return sorted(row for each in lists for row in zip(*(each.get(key, []) for key in keys.values)))
