"""Lists and lengths of time, as messages give them."""

from __future__ import annotations

from collections.abc import Sequence


def abridged(items: Sequence[str], limit: int, separator: str = "; ") -> str:
    """The first `limit` items, and how many more there are."""
    more = f"{separator}and {len(items) - limit} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + more


def span(seconds: float) -> str:
    """A length of time, no more exact than a person wants it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
