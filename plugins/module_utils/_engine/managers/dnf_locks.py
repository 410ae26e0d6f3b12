"""Tell which line of the versionlock plugin's list keeps a package from changing."""

from __future__ import annotations

import fnmatch
import re
from typing import Iterable


def _pattern(line: str) -> str:
    """A line without its sign and its architecture."""
    return re.sub(r"\.(\*|x86_64|aarch64|noarch|i686)$", "", line.lstrip("!"))


def _name(line: str) -> str:
    """The pattern of names that a line locks. A version and a release may follow it."""
    name = re.sub(r"^\d+:", "", _pattern(line))
    return re.sub(r"(-[\d*][^-]*-[^-]+|-\d[^-]*)$", "", name)


def _matches(line: str, name: str, version: str) -> bool:
    epoch, _colon, rest = version.rpartition(":")
    spellings = [name] + [
        spelling
        for tail in (rest, rest.rpartition("-")[0])
        for spelling in (f"{name}-{tail}", f"{name}-{epoch or 0}:{tail}", f"{epoch or 0}:{name}-{tail}")
    ]
    patterns = (_pattern(line), line.lstrip("!"))
    return any(fnmatch.fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns)


def forbidding(lines: Iterable[str], name: str, version: str | None) -> str | None:
    """The line that keeps a version from being installed or, with no version, a package from being removed.

    A line with `!` bans what it matches. The others each allow a version, and so ban the rest.
    """
    entries = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    bans = [line for line in entries if line.startswith("!") and version and _matches(line, name, version)]
    locks = [line for line in entries if not line.startswith("!") and fnmatch.fnmatchcase(name, _name(line))]
    if version and any(_matches(line, name, version) for line in locks):
        locks = []
    return next(iter(bans + locks), None)
