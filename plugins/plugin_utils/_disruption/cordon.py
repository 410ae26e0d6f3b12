"""Our cordon, and the mark that tells it from anyone else's."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._kube.client import MANAGER, ApiError, Cluster
from .._kube.names import PREFIX
from .._kube.nodes import quantity
from .._kube.objects import Object

OUT = PREFIX + "out"
MARK = PREFIX + "cordon"
_NO_EXPECTATIONS: dict[str, Any] = {"hardware": {}, "devices": {}}
OTHERS_MARKS = (
    "nodewright.nvidia.com/cordon_",
    "nodewright.nvidia.com/runtimeRequiredCordon",
    "skyhook.nvidia.com/cordon_",
)


def read_mark(node: Object) -> dict[str, Any]:
    """Return our mark on the Node, or an empty dict if it has none.

    A damaged mark no longer proves that the cordon is ours, so it reads as someone else's cordon.
    """
    text = dig(node, "metadata", "annotations", MARK)
    if text is None and dig(node, "metadata", "labels", OUT) is None:
        return {}
    try:
        return {"foreign": True, "touched": True, "devices": {}, **json.loads(text)}
    except (ValueError, TypeError):
        return {"foreign": True, "touched": True, "devices": {}}


def devices(node: Object) -> dict[str, int]:
    """The count of each resource that device plugins offer on the Node."""
    allocatable = dig(node, "status", "allocatable", default={})
    counts = {name: quantity(amount) for name, amount in allocatable.items() if "/" in name}
    return {name: count for name, count in counts.items() if count}


class Cordon:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name

    def node(self) -> Object:
        node = self.cluster.get("v1", "Node", self.name)
        if node is None:
            raise FleetError(f"Node {self.name} has been deleted from the cluster.")
        return node

    def place(self, host: str, hardware: dict[str, int], for_repair: bool = False) -> None:
        """Cordon and mark the Node in one write.

        An earlier run's mark keeps the device counts that it took while the node was in service.
        """

        def patch(node: Object) -> Object:
            cordoned = bool(dig(node, "spec", "unschedulable"))
            since = datetime.now(timezone.utc).isoformat(timespec="seconds")
            mark = read_mark(node) or {"foreign": cordoned, "touched": False, "devices": devices(node), "since": since}
            mark.setdefault("hardware", hardware)
            mark.update({"for_repair": True} if for_repair else {})
            mark.update(host=host, foreign=cordoned and (mark["foreign"] or _recordoned(node)))
            return {"metadata": _marked("rollout", mark), "spec": {"unschedulable": True}}

        self._update(patch)

    def note(self, **fields: Any) -> None:
        self._update(lambda node: {"metadata": {"annotations": {MARK: json.dumps({**read_mark(node), **fields})}}})

    def write_off(self) -> None:
        """Stop counting the node against the budget. It stays cordoned until a run verifies it as it is then."""
        self._update(lambda node: {"metadata": _marked("written-off", {**read_mark(node), **_NO_EXPECTATIONS})})

    def lift(self) -> bool:
        """Remove the mark, and the cordon unless someone else wants it. True if the node is schedulable."""

        def patch(node: Object) -> Object:
            mark = read_mark(node)
            claimed = any(key.startswith(OTHERS_MARKS) for key in dig(node, "metadata", "annotations", default={}))
            ours = mark and not (mark["foreign"] or claimed or _recordoned(node))
            return {"metadata": _marked(None, None), **({"spec": {"unschedulable": None}} if ours else {})}

        return not dig(self._update(patch), "spec", "unschedulable")

    def _update(self, make_patch: Callable[[Object], Object]) -> Object:
        """Patch the Node, and retry with a fresh patch if the Node changed in between."""
        for _unused in range(20):
            node = self.node()
            patch = make_patch(node)
            patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
            try:
                return self.cluster.patch("v1", "Node", self.name, patch)
            except ApiError as error:
                if error.status != 409:
                    raise
        raise FleetError(f"Node {self.name} changes too fast to be updated. Find what keeps writing to it.")


def is_cordoned_by_another(node: Object) -> bool:
    mark = read_mark(node)
    return bool(dig(node, "spec", "unschedulable")) and (not mark or mark["foreign"] or _recordoned(node))


def _marked(out: str | None, mark: dict[str, Any] | None) -> Object:
    return {"labels": {OUT: out}, "annotations": {MARK: None if mark is None else json.dumps(mark)}}


def _recordoned(node: Object) -> bool:
    """Whether someone else has set spec.unschedulable since we did."""
    entries = dig(node, "metadata", "managedFields", default=[])
    setters = {entry["manager"] for entry in entries if dig(entry, "fieldsV1", "f:spec", "f:unschedulable") is not None}
    return bool(setters - {MANAGER})
