"""Refuse an inventory of which Ansible would leave hosts out with no more than a warning."""

from __future__ import annotations

import codecs
import difflib
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ansible import constants

from ...module_utils._errors import FleetError

GROUPS = ("accel_nodes", "accel_clusters")


def refuse_misread(sources: Iterable[str], groups: Collection[str]) -> None:
    """Raise if an INI source has a byte-order mark, or if our groups are misspelt or both missing.

    Ansible's default source need not exist: with no inventory there is nothing to do.
    """
    given = [source for source in sources if source not in constants.DEFAULT_HOST_LIST or os.path.exists(source)]
    # A source may be a list of hosts, too long for a file's name. Path.is_dir raises on that; os.path does not.
    for source in map(Path, given):
        files = source.iterdir() if os.path.isdir(source) else [source]
        for file in files:
            if _is_marked_ini(file):
                raise FleetError(
                    f"The inventory {file} starts with a byte-order mark, so Ansible misreads its first line. "
                    "Save it as UTF-8 without one."
                )
    typed = {group.lower(): group for group in map(str, groups) if group not in GROUPS}
    for missing in (group for group in GROUPS if group not in groups):
        if near := difflib.get_close_matches(missing, typed, n=1, cutoff=0.9):
            raise FleetError(f"The inventory has a group {typed[near[0]]} and no group {missing}. Rename it.")
    if given and not any(group in groups for group in GROUPS):
        raise FleetError(
            f"The inventory {', '.join(given)} has neither of the groups {' and '.join(GROUPS)}. If Ansible has warned "
            "above that it can't read it, mend that. Otherwise put hosts in the first and clusters in the second."
        )


def _is_marked_ini(file: Path) -> bool:
    if file.suffix not in ("", ".ini") or not os.path.isfile(file) or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as stream:
        start = stream.read(1 << 16)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    # A file without a suffix may be YAML, which Ansible reads well with the mark. So look for an INI section.
    lines = start.removeprefix(codecs.BOM_UTF8).splitlines()
    return start.startswith(codecs.BOM_UTF8) and any(line.startswith(b"[") for line in lines)
