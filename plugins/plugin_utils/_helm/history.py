"""Read releases from the Secrets in which Helm keeps them, without running Helm."""

from __future__ import annotations

import base64
import gzip
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...module_utils._errors import FleetError
from .._base.documents import parse
from .._base.nested import dig
from .._kube.client import Cluster
from .._kube.objects import Object
from .._kube.schema import CRD

RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    secret: str
    created: str
    # When it was last written, by the API server's clock. Helm's label modifiedAt is not kept up to date.
    modified: str = field(default="", compare=False)

    @property
    def unfinished(self) -> bool:
        return self.status.startswith(("pending", "uninstalling"))


class Stored:
    """One revision's content."""

    def __init__(self, cluster: Cluster, namespace: str, revision: Revision) -> None:
        try:
            encoded = dig(cluster.get("v1", "Secret", revision.secret, namespace), "data", "release")
            content = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(encoded))))
        except (TypeError, ValueError, OSError, EOFError):
            raise FleetError(
                f"Helm's record {namespace}/{revision.secret} is damaged. Restore that Secret from a backup, "
                "or delete it to fall back on the revision before it."
            ) from None
        self.number = revision.number
        self.chart: Object = dig(content, "chart", "metadata", default={})
        self.version = str(self.chart.get("version", ""))
        self.values: Object = content.get("config") or {}
        self.server_side = content.get("apply_method") == "ssa"
        self._manifest: str = content.get("manifest", "")

    @cached_property
    def objects(self) -> list[Object]:
        return split_manifest(self._manifest)[1]


def revisions(cluster: Cluster, name: str, namespace: str) -> list[Revision]:
    """A release's revisions, oldest first."""
    secrets = cluster.each("v1", "Secret", namespace, labels=f"owner=helm,name={name}", metadata_only=True)
    return sorted((_revision(secret["metadata"]) for secret in secrets), key=lambda revision: revision.number)


def find_release(cluster: Cluster, name: str, charts: Collection[str]) -> tuple[str, str] | None:
    """The name and namespace of an installed release of one of these charts, whatever it was called."""
    pattern = re.compile(rf"({'|'.join(map(re.escape, charts))})-v?\d")
    for item in cluster.each("apps/v1", "Deployment", labels="helm.sh/chart", metadata_only=True):
        annotations = dig(item, "metadata", "annotations", default={})
        if pattern.match(item["metadata"]["labels"]["helm.sh/chart"]) and RELEASE_NAME in annotations:
            found = annotations[RELEASE_NAME], annotations[RELEASE_NAMESPACE]
            if found[0] == name:
                return found
            # A subchart's Deployment has that label too, and Argo CD leaves no release at all.
            history = revisions(cluster, *found)
            if history and Stored(cluster, found[1], history[-1]).chart.get("name") in charts:
                return found
    for secret in cluster.each("v1", "Secret", labels=f"owner=helm,name={name}", metadata_only=True):
        return name, secret["metadata"]["namespace"]
    return None


def split_manifest(text: str) -> tuple[list[Object], list[Object]]:
    """Split a manifest into the CRDs from crds/ folders, which Helm never upgrades, and the release's own objects."""
    crds: list[Object] = []
    objects: list[Object] = []
    source, opened = "", False
    for document in re.split(r"(?m)^---[ \t]*$", text):
        obj = parse(document)
        kind = obj.get("kind") if isinstance(obj, dict) else None
        # A file in crds/ that was itself rendered, as AMD's were, opens with a separator and a stale Source comment.
        if (named := re.search(r"(?m)^# Source: (.*)$", document)) and not (opened and kind == CRD[1]):
            source = named[1]
        in_crds = "/crds/" in source and "/templates/" not in source
        opened = in_crds and not kind
        if kind:
            if in_crds:
                crds.append(_without_nulls(obj))
            else:
                objects.append(_without_nulls(obj))
    return crds, objects


def _revision(metadata: Object) -> Revision:
    labels = metadata["labels"]
    modified = max((entry.get("time") or "" for entry in metadata.get("managedFields") or ()), default="")
    return Revision(int(labels["version"]), labels["status"], metadata["name"], metadata["creationTimestamp"], modified)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
