"""Compare a release's objects with the cluster, which Helm never does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._base.nested import dig, merged
from .._kube.client import ApiError, Change, Cluster
from .._kube.objects import Object, differences, essence
from .history import RELEASE_NAME, RELEASE_NAMESPACE

# Operators fill these in themselves, with certificates for example, so only their absence is drift.
SELF_MANAGED = ("Secret", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


class Contents:
    """The objects of one release.

    Edits to the API versions and kinds in `taken_over` are no drift. Those in `omitted` are deleted after Helm.
    """

    def __init__(
        self,
        cluster: Cluster,
        release: str,
        namespace: str,
        taken_over: Iterable[Sequence[str]] = (),
        omitted: Iterable[Sequence[str]] = (),
    ) -> None:
        self._omitted = set(map(tuple, omitted))
        self._taken_over = set(map(tuple, taken_over))
        self._cluster = cluster
        self._namespace = namespace
        self._ownership = {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {RELEASE_NAME: release, RELEASE_NAMESPACE: namespace},
        }

    def changes(self, old: Iterable[Object], new: Iterable[Object]) -> list[Change]:
        """The changes that take the cluster from the manifest `old` to the manifest `new`."""
        previous = {_key(obj): self._owned(obj) for obj in old}
        found = []
        for obj in new:
            wanted, was = self._owned(obj), previous.pop(_key(obj), None)
            live = self._cluster.live(wanted)
            if (obj["apiVersion"], obj["kind"]) in self._omitted:
                found += [Change(live, None)] if live else []
            elif live is None:
                found.append(Change(None, wanted))
            elif was != wanted or self._drifted(wanted, live):
                after = _three_way(live, was, wanted)
                if essence(after) != essence(live):
                    found.append(Change(live, after))
        for obj in previous.values():
            kept = dig(obj, "metadata", "annotations", "helm.sh/resource-policy") == "keep"
            if not kept and (live := self._cluster.live(obj)):
                found.append(Change(live, None))
        return found

    def mend(self, objects: Iterable[Object]) -> list[str]:
        """Put back what is missing or changed. Returns the fields that the server still does not hold."""
        lost = []
        for wanted in map(self._owned, objects):
            live = self._cluster.live(wanted)
            if (wanted["apiVersion"], wanted["kind"]) in self._omitted:
                self._cluster.discard(wanted)
            elif live is None or self._drifted(wanted, live):
                # Use Helm's field manager, or Helm 4 would see a conflict at its next upgrade.
                stored = self._cluster.force(wanted, "helm")
                if self._drifted(wanted, stored):
                    lost += [f"{wanted['kind']} {path}" for path in differences(wanted, stored)]
        return lost

    def _drifted(self, wanted: Object, live: Object) -> bool:
        if (wanted["apiVersion"], wanted["kind"]) in self._taken_over:
            return False
        if wanted["kind"] in SELF_MANAGED or not differences(wanted, live):
            return False
        try:
            # The server respells quantities, and keeps the list items that others have added.
            return essence(self._cluster.force(wanted, "helm", dry_run=True)) != essence(live)
        except ApiError as error:
            if error.status == 0:
                raise
            return True

    def _owned(self, obj: Object) -> Object:
        metadata = merged(obj["metadata"], self._ownership)
        if self._cluster.namespaced(obj["apiVersion"], obj["kind"]):
            metadata["namespace"] = metadata.get("namespace") or self._namespace
        else:
            metadata.pop("namespace", None)
        return {**{key: value for key, value in obj.items() if key != "status"}, "metadata": metadata}


def _key(obj: Mapping[str, Any]) -> tuple[str, ...]:
    metadata = obj["metadata"]
    return obj["apiVersion"].rpartition("/")[0], obj["kind"], metadata.get("namespace", ""), metadata["name"]


def _three_way(live: Any, old: Any, new: Any) -> Any:
    """The live value after an upgrade from `old` to `new`: the server's defaults and others' fields stay."""
    if isinstance(live, dict) and isinstance(new, dict):
        old = old if isinstance(old, dict) else {}
        result = {key: value for key, value in live.items() if key in new or key not in old}
        for key, value in new.items():
            if key in live or differences(value, None):
                result[key] = _three_way(live.get(key), old.get(key), value)
        return result
    if isinstance(live, list) and isinstance(new, list) and len(live) == len(new):
        olds = old if isinstance(old, list) and len(old) == len(new) else [None] * len(new)
        return [_three_way(*items) for items in zip(live, olds, new, strict=True)]
    return new
