"""Write a Node's taints. They are one list, which others write too, so each write names the version that it read."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .._base.nested import dig
from .client import ApiError, Cluster
from .objects import Object

ATTEMPTS = 10


def with_taint(taints: list[Object], taint: Object, wanted: bool) -> list[Object]:
    """A list of taints with ours added or removed.

    Someone else's taint of the same key and effect stands in for ours, and is never removed.
    """
    if not wanted:
        return [one for one in taints if one != taint]
    present = any((one["key"], one["effect"]) == (taint["key"], taint["effect"]) for one in taints)
    return taints if present else [*taints, taint]


def set_taint(cluster: Cluster, name: str, taint: Object, wanted: bool) -> bool:
    """Add or remove a taint. Returns whether the Node changed."""
    return edit_taints(cluster, name, lambda taints: with_taint(taints, taint, wanted))


def edit_taints(
    cluster: Cluster,
    name: str,
    edit: Callable[[list[Object]], list[Object]],
    annotations: Mapping[str, str | None] | None = None,
) -> bool:
    """Rewrite a Node's taints, and return whether that wrote.

    `annotations` go into the same write. A Node that has gone is no error.
    """
    for remaining in reversed(range(ATTEMPTS)):
        node = cluster.get("v1", "Node", name)
        before = dig(node, "spec", "taints", default=[])
        taints = edit(before)
        if node is None or (taints == before and not annotations):
            return False
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
        metadata |= {"annotations": annotations} if annotations else {}
        try:
            cluster.patch("v1", "Node", name, {"metadata": metadata, "spec": {"taints": taints}})
            break
        except ApiError as error:
            if error.status not in (404, 409) or not remaining:
                raise
    return True
