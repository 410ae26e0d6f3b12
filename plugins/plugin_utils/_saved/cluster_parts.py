"""What each of a cluster's stages would do, as its dry run leaves it in the ledger for the plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base.ledger import Ledger
from .._base.task import Task


def note_part(task: Task, name: str, part: Mapping[str, Any]) -> None:
    """In a dry pass, keep what one of a cluster's stages would do.

    `part` has `changes`, and may have `pending`, `notes`, `overrides` and `work`.

    With `first` it installs something whose findings decide what else is made, so that no dry run can tell all.
    """
    if task.dry_pass:
        ledger = Ledger()
        ledger.write("cluster_parts", task.host, {**(ledger.read("cluster_parts", task.host) or {}), name: part})


def take_parts(task: Task) -> dict[str, dict[str, Any]]:
    ledger = Ledger()
    parts = ledger.read("cluster_parts", task.host) or {}
    ledger.write("cluster_parts", task.host, {})
    return dict(parts)
