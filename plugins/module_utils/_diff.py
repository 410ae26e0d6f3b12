"""A file's change in the format of Ansible's --diff."""

from __future__ import annotations

import difflib


def whole_texts(path: str, before: str | None, after: str | None) -> dict[str, str]:
    before, after = (
        (text or "").encode("utf-8", "surrogateescape").decode("utf-8", "replace") for text in (before, after)
    )
    return {"before_header": path, "after_header": path, "before": before, "after": after}


def changed_lines(path: str, before: str | None, after: str | None) -> dict[str, str]:
    """A diff of the changed lines alone. It is for someone else's file, whose other lines may hold passwords."""
    lines = list(difflib.unified_diff((before or "").splitlines(), (after or "").splitlines(), n=0))[2:]
    return whole_texts(path, *("".join(f"{line[1:]}\n" for line in lines if line[0] == sign) for sign in "-+"))
