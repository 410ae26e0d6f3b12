"""Poll until a condition holds, with progress messages and a time-out. For the controller: hosts have `poll`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from ...module_utils._errors import FleetError
from .phrases import abridged

REPORT_EVERY = 15


class WaitTimeout(FleetError):
    """The deadline passed."""


def wait_for(
    what: str,
    blockers: Callable[[], Sequence[str]],
    timeout: float,
    progress: Callable[[str], None] | None = None,
    explain: Callable[[], Sequence[str]] | None = None,
) -> None:
    """Poll `blockers` until it returns none, or raise WaitTimeout. `explain` adds lines to that error."""
    start = time.monotonic()
    pause, told = 0.2, 2.0 - REPORT_EVERY
    while remaining := blockers():
        elapsed = time.monotonic() - start
        if elapsed >= timeout:
            lines = "".join(f"\n  {line}" for line in explain()) if explain else ""
            raise WaitTimeout(f"Waited {timeout:g} s for {what}: {abridged(remaining, 10)}.{lines}")
        if progress and elapsed - told >= REPORT_EVERY:
            told = elapsed
            progress(f"waiting for {what} ({elapsed:.0f} of {timeout:g} s): {abridged(remaining, 3)}")
        time.sleep(min(pause, timeout - elapsed))
        pause = min(pause * 1.5, max(1.0, elapsed / 20), 10.0)
