"""What this host's daemons of Slurm have read of our part of their files, so that a killed run can be finished."""

from __future__ import annotations

import json
from typing import Sequence

from .._errors import newer_format
from .._host import Host
from .files import digest

PATH = "/var/lib/accel-fleet-slurm.json"
FORMAT = 1


def read(host: Host) -> dict[str, str]:
    """Read the stored progress.

    `slurmd` and `slurmctld` are digests. `reason` is the node's in Slurm from before a change that has not ended.

    `site` is a digest of the site's own text when we wrote what slurmctld has yet to read.
    A damaged file only costs a restart of the daemon.
    """
    try:
        stored = dict(json.loads(host.value(PATH)))
    except (ValueError, TypeError):
        return {}
    if stored.pop("format", FORMAT) != FORMAT:
        raise newer_format(PATH)
    return stored


def update(host: Host, **values: str) -> None:
    """Set some keys. An empty value removes its key, and the file goes with the last."""
    before = read(host)
    after = {key: value for key, value in {**before, **values}.items() if value}
    if not after:
        host.remove(PATH)
    elif after != before:
        host.write(PATH, json.dumps({"format": FORMAT, **after}).encode(), 0o600)


def of_lines(lines: Sequence[str]) -> str:
    return digest(lines) if lines else ""
