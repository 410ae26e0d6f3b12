"""The taint of a quarantined Node, and the annotation that says why it has it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._base.nested import dig
from .client import Cluster
from .record import QUARANTINE
from .taints import edit_taints


def read(node: Mapping[str, Any]) -> dict[str, Any] | None:
    """Why the node is tainted. Empty for a taint that someone set by hand, and None for no taint."""
    if not any(taint["key"] == QUARANTINE for taint in dig(node, "spec", "taints", default=[])):
        return None
    try:
        mark = json.loads(dig(node, "metadata", "annotations", QUARANTINE, default="{}"))
    except ValueError:
        return {}
    return mark if isinstance(mark, dict) else {}


def write(cluster: Cluster, name: str, mark: dict[str, Any] | None) -> None:
    """Set the quarantine taint and its annotation on a node, or remove both if there is no mark."""
    ours = [{"key": QUARANTINE, "value": "true", "effect": "NoSchedule"}] if mark else []
    annotations = {QUARANTINE: json.dumps(mark, sort_keys=True) if mark else None}
    edit_taints(cluster, name, lambda taints: [one for one in taints if one["key"] != QUARANTINE] + ours, annotations)
