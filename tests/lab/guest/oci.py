"""What AMD's and Intel's container runtimes share: each edits a bundle's config.json, and hands over to runc."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from .files import Data, Refusal, option


@contextlib.contextmanager
def bundle(args: list[str]) -> Iterator[Data]:
    file = Path(option(list(args), "--bundle", "-b") or ".", "config.json")
    container = json.loads(file.read_bytes())
    yield container
    file.write_text(json.dumps(container))


def variable(container: Data, name: str) -> str | None:
    return dict(entry.partition("=")[::2] for entry in container["process"]["env"]).get(name)


def add_devices(container: Data, paths: list[str]) -> None:
    devices = container["linux"].setdefault("devices", [])
    for path in paths:
        if not os.path.exists(path):
            raise Refusal(f"device info: {path}: no such file or directory")
        number = os.stat(path).st_rdev
        if all(device["path"] != path for device in devices):
            devices.append({"path": path, "type": "c", "major": os.major(number), "minor": os.minor(number)})
