"""Compare the names that hosts and Nodes go by."""

from __future__ import annotations


def short_name(name: str) -> str:
    """A host's name without its domain, or a whole address."""
    return name if name.replace(".", "").isdigit() else name.lower().partition(".")[0]
