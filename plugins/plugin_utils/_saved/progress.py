"""What an acceptance has done so far, so that a run that was killed can go on from there.

A run goes by its own copy, in its ledger. Several runs may share the report's folder, so each only adds to the file
there, and at its end takes out what concerns its own nodes.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypedDict
from urllib.parse import quote

from .._base.ledger import Ledger
from . import files

_LASTS_SECONDS = 48 * 3600


class _Entry(TypedDict):
    when: float
    nodes: Sequence[str]
    value: Any
    # Whether a later run may go by it.
    lasts: bool


class SavedProgress:
    """JSON values by their nodes and a key. `owner` tells files apart. With no `folder`, none outlasts the run."""

    def __init__(self, folder: str | None, owner: str) -> None:
        self.ledger, self.owner, self.folder = Ledger(), owner, folder
        self.new: dict[str, _Entry] = {}
        own = self.ledger.read("progress", f"{folder} {owner}")
        resumes = own is None and folder and not self.ledger.read("acceptance", "afresh")
        self.entries: dict[str, _Entry] = read(str(folder), owner) if resumes else own or {}

    def get(self, nodes: Sequence[str], key: Any) -> Any:
        entry = self.entries.get(_digest(nodes, key))
        return entry["value"] if entry else None

    def put(self, nodes: Sequence[str], key: Any, value: Any, lasts: bool = True) -> None:
        name = _digest(nodes, key)
        self.entries[name] = self.new[name] = _Entry(when=time.time(), nodes=nodes, value=value, lasts=lasts)

    def save(self) -> None:
        self.ledger.write("progress", f"{self.folder} {self.owner}", self.entries)
        if self.folder and self.new:
            _rewrite(self.folder, self.owner, lambda saved: saved | self.new)
        self.new = {}


def read(folder: str, owner: str) -> dict[str, _Entry]:
    saved = files.load_if_there(_path(folder, owner), "progress") or {"entries": {}}
    return {name: entry for name, entry in saved["entries"].items() if time.time() - entry["when"] < _LASTS_SECONDS}


def forget(folder: str, owner: str, nodes: Collection[str]) -> None:
    ours = set(nodes)
    _rewrite(
        folder, owner, lambda saved: {name: each for name, each in saved.items() if ours.isdisjoint(each["nodes"])}
    )


def _rewrite(folder: str, owner: str, change: Callable[[dict[str, _Entry]], dict[str, _Entry]]) -> None:
    with _locked(folder):
        if entries := {name: entry for name, entry in change(read(folder, owner)).items() if entry["lasts"]}:
            files.save(_path(folder, owner), files.stamped("progress", {"entries": entries}))
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(_path(folder, owner))


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # NFS locks no folder. Two runs may then lose an entry, which only repeats its test.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _path(folder: str, owner: str) -> str:
    return os.path.join(folder, f"progress-{quote(owner, safe='')}.json")


def _digest(nodes: Sequence[str], key: Any) -> str:
    return hashlib.sha256(json.dumps([nodes, key], sort_keys=True).encode()).hexdigest()[:32]
