"""Refuse the writes that can take devices from running work, unless the gate in `_disruption` has let them through."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._base.nested import dig
from .vendor_names import GATE_PREFIX, MIG_CONFIG, PLUGIN_CONFIG_LABEL

# The Node labels on which an operator acts by itself, by how their keys begin.
STEERING_LABELS = (
    GATE_PREFIX,
    MIG_CONFIG,
    PLUGIN_CONFIG_LABEL,
    "accel.fleet/amd-operator-driver",
)
# The API groups of the resources that tell an operator what to do to nodes.
OPERATOR_GROUPS = (
    "nvidia.com",
    "mellanox.com",
    "nv-ipam.nvidia.com",
    "sriovnetwork.openshift.io",
    "skyhook.nvidia.com",
    "nodewright.nvidia.com",
    "amd.com",
    "habanalabs.habana.ai",
)


class Ungated(RuntimeError):
    """Code has tried a harmful write without asking the gate. That is a bug, and nothing was written."""


class Guard:
    """Stands before every write of one client."""

    def __init__(self) -> None:
        self._confirm: Callable[[], None] | None = None

    @contextmanager
    def permitting(self, confirm: Callable[[], None]) -> Iterator[None]:
        """Let harmful writes through, and call `confirm` before every write. Only the gate uses this."""
        outer, self._confirm = self._confirm, confirm
        try:
            yield
        finally:
            self._confirm = outer

    def require(self, what: str) -> None:
        """Raise unless the gate has permitted harmful work, and this run's claim still holds."""
        if self._confirm is None:
            raise Ungated(f"{what} without the gate's permit")
        self._confirm()

    def check(self, verb: str, api_version: str, kind: str, body: Any = None) -> None:
        """Raise unless this write may be sent."""
        # A claim is confirmed by writing its Lease.
        if kind != "Lease" and (self._confirm or _is_harmful(verb, api_version, kind, body)):
            self.require(f"{verb} {kind}")


def _is_harmful(verb: str, api_version: str, kind: str, body: Any) -> bool:
    if (api_version, kind) == ("v1", "Pod"):
        return verb != "create"
    if (api_version, kind) == ("v1", "Node"):
        labels = dig(body, "metadata", "labels", default={})
        steers = any(key.startswith(STEERING_LABELS) for key in labels)
        return verb != "patch" or steers or "unschedulable" in dig(body, "spec", default={})
    return api_version.partition("/")[0] in OPERATOR_GROUPS
