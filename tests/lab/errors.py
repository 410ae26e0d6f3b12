"""The lab's one error, and commands that raise it."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class LabError(Exception):
    """Something that the user of the lab can put right. The command line prints it without a traceback."""


def must(*argv: str | Path, **options: Any) -> str:
    """Run a program that has to succeed, and return its output."""
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-2000:]
        raise LabError(f"{argv[0]} ended with status {done.returncode}:\n{said}")
    return done.stdout


def wait_for(probe: Callable[[], T], what: str, timeout: float = 300, pause: float = 0.2) -> T:
    """The first true answer of `probe`."""
    deadline = time.monotonic() + timeout
    while not (answer := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {what} after {timeout:g} s.")
        time.sleep(pause)
    return answer
