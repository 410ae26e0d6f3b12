"""The table that ends a run."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from .._base.phrases import abridged

FIELDS = ("hardware", "driver", "state", "reason")
INLINE = 48

Rows = Mapping[str, Mapping[str, str]]


def render(rows: Rows) -> str:
    """Format the rows as a table. A long reason becomes a footnote, printed once however many rows share it."""
    notes: dict[str, int] = {}
    cells = [["NAME", "HARDWARE", "DRIVER", "STATE", "NOTE"]]
    for name, row in rows.items():
        reason = row["reason"].strip()
        if len(reason) > INLINE or "\n" in reason:
            reason = f"see [{notes.setdefault(reason, len(notes) + 1)}]"
        cells.append([name, row["hardware"] or "-", row["driver"] or "-", row["state"], reason])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]

    states = Counter(row["state"] for row in rows.values())
    lines += ["", ", ".join(f"{count} {state}" for state, count in states.most_common())]
    for reason, number in notes.items():
        lines += ["", f"[{number}] " + reason.replace("\n", "\n    ")]
    return "\n".join(lines)


def sentence(text: object) -> str:
    return str(text).rstrip(". \n") + "."


def grouped(title: str, items: Mapping[str, Sequence[str]]) -> str:
    """Format each host's lines under a title. Hosts that have the same lines share one block."""
    hosts = defaultdict(list)
    for host, lines in items.items():
        if lines:
            hosts[tuple(lines)].append(host)
    return "".join(
        f"{title} {abridged(names, 20, ', ')}:\n{textwrap.indent(chr(10).join(lines), '  ')}\n\n"
        for lines, names in hosts.items()
    )
