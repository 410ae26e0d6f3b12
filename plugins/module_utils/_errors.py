"""The one family of errors that the collection raises on purpose."""

from __future__ import annotations

from typing import Any


class FleetError(Exception):
    """A failure whose message names the cause and the remedy. `details` join the task's result."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details
