"""Take our lines out of a file that its owner has changed since."""

from __future__ import annotations

import difflib


def revert(before: str, after: str, current: str) -> str | None:
    """`current` without the change from `before` to `after`; None where the owner rewrote the very same lines."""
    old, ours, now = (text.splitlines(keepends=True) for text in (before, after, current))
    position = {
        start + offset: target + offset
        for start, target, size in difflib.SequenceMatcher(None, ours, now, autojunk=False).get_matching_blocks()
        for offset in range(size)
    }
    result = [[line] for line in now] + [[]]
    for tag, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, ours, autojunk=False).get_opcodes():
        if tag == "equal":
            continue
        places = [position[line] for line in range(start, end) if line in position]
        if len(places) < end - start:
            if not any(ours[line].strip() for line in range(start, end) if line in position):
                continue  # The owner has removed or replaced all of these lines, and that stands.
            return None
        if not places:
            places = [next((position[line] for line in range(start, len(ours)) if line in position), len(now))]
            result[places[0]][:0] = old[old_start:old_end]
            continue
        for place in places:
            result[place] = []
        result[places[0]] = old[old_start:old_end]
    return "".join(line for lines in result for line in lines)
