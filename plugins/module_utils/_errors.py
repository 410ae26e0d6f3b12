"""The one family of errors that the collection raises on purpose."""

from __future__ import annotations

from typing import Any


class FleetError(Exception):
    """A failure whose message names the cause and the remedy. `details` join the task's result."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details


def newer_format(what: str) -> FleetError:
    """The refusal of a file or an object whose `format` is newer than this release's."""
    return FleetError(f"{what} was written by a newer release of accel.fleet. Upgrade the collection.")
