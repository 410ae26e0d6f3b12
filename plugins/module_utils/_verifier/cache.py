"""Keep the verifier, and the recipe that last verified, on the host."""

from __future__ import annotations

import contextlib

from .._engine.program import write_program
from .._engine.step import CACHE
from .._errors import FleetError
from .._host import Host
from .._program import VERIFIER
from .._state import PATH as STATE
from .contract import Keep

RECIPE = f"{CACHE}/verified.json"


def keep(host: Host, request: Keep, kept: str | None) -> None:
    """Write the verifier, and the recipe if one has verified. They are a cache, so a full disk fails nothing.

    A host without a state file gets neither, since no uninstall would remove them.
    """
    if not host.exists(STATE):
        return
    with contextlib.suppress(FleetError):
        if "program" in request:
            write_program(host, VERIFIER, request["digest"], request["program"], 0o700)
        if kept and host.read(RECIPE) != kept:
            host.write(RECIPE, kept.encode(), 0o600)


def forget(host: Host) -> None:
    with contextlib.suppress(OSError):
        host.remove(RECIPE)
