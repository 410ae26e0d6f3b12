"""Mounts inside a node, and the device files that are made of them."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from .files import put

BIND = 4096
RECURSIVE = 16384
READ_ONLY_AGAIN = BIND | 32 | 1
DETACH = 2


def mount(source: str | Path, target: str, kind: str = "", flags: int = 0) -> None:
    if ctypes.CDLL(None, use_errno=True).mount(os.fsencode(source), target.encode(), kind.encode(), flags, None):
        raise OSError(ctypes.get_errno(), f"Could not mount {target}: {os.strerror(ctypes.get_errno())}")


def make_device(path: str) -> None:
    """A user namespace can't make a character device, so /dev/null is laid over a plain file."""
    put(path, "")
    mount("/dev/null", path, flags=BIND)


def release_device(path: str) -> None:
    ctypes.CDLL(None).umount2(path.encode(), DETACH)
