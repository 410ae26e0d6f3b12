"""A share of a fleet, as users give it: a count, or a percentage."""

from __future__ import annotations


def portion(amount: str, total: int) -> int:
    """The share as a number out of `total`. A percentage above 0 rounds down, but never to 0."""
    number = int(amount.rstrip("%"))
    return max(1, total * number // 100) if amount.endswith("%") and number else number
