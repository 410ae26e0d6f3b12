"""The state file: what we changed, what stood there before, and what is still owed. docs/nodes.md has its format."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from typing import Any, Iterator

from ._errors import FleetError
from ._host import Host

FOLDER = "/var/lib/accel-fleet"
PATH = f"{FOLDER}/state.json"
FORMAT = 1
_LOCK_SECONDS = 900
_SHAPE: dict[str, Any] = {
    "records": dict,
    "commands": list,
    "restarts": dict,
    "reboots": dict,
    "verified": bool,
    "good": (dict, type(None)),
    "rollback": (dict, type(None)),
}


class State:
    """Observation never trusts this over the machine. It serves undo, rollback and resuming."""

    def __init__(self, host: Host) -> None:
        self._host = host
        text = host.read(PATH)
        self.stored = text is not None
        data = {} if text is None else _parse(text)
        self.records: dict[str, dict[str, Any]] = data.get("records", {})
        self.commands: list[dict[str, Any]] = data.get("commands", [])
        self.restarts: dict[str, dict[str, Any]] = data.get("restarts", {})
        self.reboots: dict[str, dict[str, Any]] = data.get("reboots", {})
        self.verified: bool = data.get("verified", False)
        self.good: dict[str, Any] | None = data.get("good")
        self.rollback: dict[str, Any] | None = data.get("rollback")

    def save(self) -> None:
        data = {"format": FORMAT, **{name: getattr(self, name) for name in _SHAPE}}
        self._host.write(PATH, json.dumps(data, indent=1).encode() + b"\n", 0o600)
        self.stored = True

    def delete(self) -> None:
        self._host.remove(PATH)
        with contextlib.suppress(OSError):
            os.rmdir(self._host.path(FOLDER))
        self.stored = False


def _parse(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except ValueError as error:
        raise _damaged(str(error)) from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise _damaged("it names no format")
    if data["format"] > FORMAT:
        raise FleetError(
            f"{PATH} has format {data['format']}, from a newer accel.fleet; this release reads format {FORMAT}. "
            "Upgrade the collection. The file was not touched."
        )
    for name, kind in _SHAPE.items():
        if name not in data or not isinstance(data[name], kind):
            raise _damaged(f"'{name}' is missing or malformed")
    for key, record in data["records"].items():
        if not isinstance(record, dict) or not {"kind", "scope"} <= set(record):
            raise _damaged(f"the record '{key}' is malformed")
    return data


def _damaged(why: str) -> FleetError:
    return FleetError(
        f"{PATH} is damaged: {why}. Restore it from a backup, or move it aside and run again; without it, "
        "earlier changes can't be undone. The file was not touched."
    )


@contextlib.contextmanager
def locked(host: Host, shared: bool) -> Iterator[None]:
    """Keep two runs off one machine. The lock is on a folder that exists, so that check mode creates nothing."""
    descriptor = os.open(host.path("/var/lib") if host.live else host.root, os.O_RDONLY)
    try:
        for _second in range(_LOCK_SECONDS):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            time.sleep(1)
        else:
            raise FleetError(f"Another accel.fleet run has been changing this host for {_LOCK_SECONDS} s. Let it end.")
        yield
    finally:
        os.close(descriptor)
