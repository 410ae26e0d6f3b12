"""Write the labels and the taint of nodes. None of them evicts a pod."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .._base.nested import dig
from .._kube.client import ApiError, Cluster
from .._kube.objects import Object
from .._kube.taints import set_taint, with_taint
from .layout import TAINT_KEY

# The value marks the taint as ours. A cloud's own taint of that key is left alone.
TAINT = {"key": TAINT_KEY, "value": "accel-fleet", "effect": "NoSchedule"}
WRITERS = 4

Labels = Mapping[str, str | None]


@dataclass
class Labeller:
    """Knows each node's labels and taints, and writes only what differs."""

    cluster: Cluster
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    taints: dict[str, list[Object]] = field(default_factory=dict)
    changed: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by node: the earlier values

    def note(self, raw: Object) -> None:
        name = raw["metadata"]["name"]
        self.labels[name] = dict(dig(raw, "metadata", "labels", default={}))
        self.taints[name] = dig(raw, "spec", "taints", default=[])

    def label(self, wanted: Mapping[str, Labels]) -> None:
        """Set a node's labels. None removes one."""
        patches = {}
        for name, labels in wanted.items():
            if differing := {key: value for key, value in labels.items() if self.labels[name].get(key) != value}:
                patches[name] = differing
        # Admission has nothing to say to a label, so check mode is spared a dry run for each node.
        if not self.cluster.check_mode:
            with ThreadPoolExecutor(WRITERS) as writers:
                list(writers.map(self._write, patches, patches.values()))
        for name, differing in patches.items():
            for key, value in differing.items():
                self.changed.setdefault(name, {}).setdefault(key, self.labels[name].pop(key, None))
                if value is not None:
                    self.labels[name][key] = value

    def taint(self, name: str, wanted: bool) -> bool:
        """Add or remove a node's taint. Returns whether that changed it."""
        differs = with_taint(self.taints[name], TAINT, wanted) != self.taints[name]
        return differs and set_taint(self.cluster, name, TAINT, wanted)

    def differences(self) -> dict[str, tuple[Labels, Labels]]:
        """What was changed on each node, as it was before and after."""
        found: dict[str, tuple[Labels, Labels]] = {}
        for name, earlier in self.changed.items():
            now = self.labels[name]
            if keys := [key for key, value in earlier.items() if now.get(key) != value]:
                found[name] = ({key: earlier[key] for key in keys}, {key: now.get(key) for key in keys})
        return found

    def _write(self, name: str, labels: Labels) -> None:
        try:
            self.cluster.patch("v1", "Node", name, {"metadata": {"labels": labels}})
        except ApiError as error:
            # An autoscaler may remove a node at any time.
            if error.status != 404:
                raise
