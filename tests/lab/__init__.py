"""The lab: real nodes and a real control plane around simulated silicon. docs/lab.md is its manual."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .lab import Lab

__all__ = ["PROJECT", "Lab"]

PROJECT = Path(__file__).resolve().parents[2]


def __getattr__(name: str) -> Any:
    # The supervisor and the cluster's stand-ins live in this package, and need none of what Lab imports.
    if name == "Lab":
        from .lab import Lab

        return Lab
    raise AttributeError(name)
