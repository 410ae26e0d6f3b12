"""Tell which of a chart's CRDs another project has installed.

Charts carry the CRDs of what they bundle. Helm leaves one that exists alone, and we upgrade only the release's own.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .._base.nested import dig
from .._kube.client import MANAGER, Cluster
from .._kube.objects import Object
from .._kube.schema import CRD
from .history import RELEASE_NAME


def foreign_crds(
    cluster: Cluster,
    crds: Iterable[Object],
    release: str,
    own_groups: Collection[str],
    brought: Collection[str],
    adopting: bool,
) -> list[str]:
    """The names of those of a chart's CRDs that exist and are not the release's.

    The release's are those in the operator's `own_groups`, those that it is known to have `brought` or that bear
    its name, and, while `adopting` a hand-made release, those that Helm made from a crds/ folder. With no
    `own_groups`, all are.
    """
    bundled = {crd["metadata"]["name"] for crd in crds if own_groups and not _within(crd["spec"]["group"], own_groups)}
    found = []
    for live in cluster.each(*CRD, metadata_only=True) if bundled else ():
        metadata = live["metadata"]
        managers = {entry["manager"] for entry in metadata.get("managedFields") or ()}
        owner = dig(metadata, "annotations", RELEASE_NAME)
        by_helm = owner == release if owner else adopting and "helm" in managers
        if metadata["name"] in bundled and not (metadata["name"] in brought or MANAGER in managers or by_helm):
            found.append(metadata["name"])
    return sorted(found)


def _within(group: str, groups: Collection[str]) -> bool:
    return any(group == own or group.endswith(f".{own}") for own in groups)
