"""Package and driver versions: what a request matches, and which is newest."""

from __future__ import annotations

import re


def without_epoch(version: str) -> str:
    return version.split(":", 1)[-1]


def upstream(version: str) -> str:
    """The vendor's own x.y.z in a package version: 580.178.04 in 3:580.178.04-1.el9."""
    match = re.match(r"\d+(\.\d+)*", without_epoch(version))
    return match.group(0) if match else version


def matches(version: str, request: str | None) -> bool:
    """Whether a version begins with the whole fields of a request: 580 matches 580.178.04, and 58 does not."""
    return not request or bool(re.match(re.escape(request) + r"($|[^0-9A-Za-z])", without_epoch(version)))


def order(version: str) -> list[int]:
    """A sort key."""
    return [int(number) for number in re.findall(r"\d+", without_epoch(version))]


def numbers(version: str) -> tuple[int, ...]:
    """(26, 7, 0) for v26.7.0-rc.1."""
    match = re.search(r"\d+(\.\d+)*", version)
    return tuple(int(part) for part in match[0].split(".")) if match else ()
