"""Helpers for the operators whose custom resource the role writes, and not the chart."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .._base.nested import dig
from .._helm.values import Path, without
from .._kube.client import MANAGER
from .._kube.nodes import Node
from .._kube.objects import Object


def yielding(defaults: Object, live: Object | None, own: Collection[str] = ()) -> Object:
    """Return `defaults` without the spec fields that someone else has set on the live object.

    `own` names further field managers whose fields count as ours.
    """

    def leaves(fields: Mapping[str, Any], above: Path) -> Iterator[Path]:
        named = {key[2:]: below for key, below in fields.items() if key.startswith("f:")}
        for key, below in named.items():
            yield from leaves(below, (*above, key))
        # With a dot, the manager owns only that a map exists.
        if above and not named and set(fields) != {"."} and (fields or not isinstance(dig(live, "spec", *above), dict)):
            yield above

    entries = [
        item for item in dig(live, "metadata", "managedFields", default=[]) if item["manager"] not in (MANAGER, *own)
    ]
    return without(
        defaults, [path for item in entries for path in leaves(dig(item, "fieldsV1", "f:spec", default={}), ())]
    )


def shortfall(node: Node, offered: int, what: str) -> str | None:
    """Say how a node offers too few devices, or return None.

    Partitioned devices count more than once, so too many is no fault.
    """
    if not offered:
        return f"offers no {what}"
    return f"offers {offered} of {node.count} {what}s" if node.count and offered < node.count else None
