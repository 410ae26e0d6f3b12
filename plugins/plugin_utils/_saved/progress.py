"""What an acceptance has done so far, so that a run that was killed can go on from there."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from .._base.ledger import Ledger
from . import files

_LASTS_SECONDS = 48 * 3600


class Progress:
    """JSON values by key, in a file of the report's folder. `owner` tells the files of one run apart.

    Of an earlier run's values only those count that are recent and that `keep` lets pass.
    """

    def __init__(self, folder: str, owner: str, keep: Callable[[Any], bool] = lambda value: True) -> None:
        self.path = _path(folder, owner)
        self.run = Ledger().run
        saved = files.load_if_there(self.path, "progress") or {}
        self.entries: dict[str, tuple[float, Any]] = {
            key: (when, value)
            for key, (when, value) in saved.get("entries", {}).items()
            if saved.get("run") == self.run or (time.time() - when < _LASTS_SECONDS and keep(value))
        }

    def get(self, *key: Any) -> Any:
        return self.entries.get(_digest(key), (0, None))[1]

    def put(self, value: Any, *key: Any) -> None:
        self.entries[_digest(key)] = time.time(), value

    def save(self) -> None:
        files.save(self.path, files.stamped("progress", {"run": self.run, "entries": self.entries}))


def forget(folder: str, owner: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_path(folder, owner))


def _path(folder: str, owner: str) -> str:
    return os.path.join(folder, f"progress-{quote(owner, safe='')}.json")


def _digest(key: Any) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
