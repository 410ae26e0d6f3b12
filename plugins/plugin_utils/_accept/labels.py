"""Tell schedulers which Nodes share leaves."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.nested import dig
from .._kube.client import Cluster
from .._kube.leaves import LEAVES, supplied_leaves
from .._kube.objects import Object


def label_leaves(cluster: Cluster, groups: Mapping[str, str], nodes: Mapping[str, Object]) -> list[str]:
    """Label the Nodes of these hosts with their groups, and return those that changed. A cloud's own label will do."""
    changed = []
    for host, node in nodes.items():
        labels = dig(node, "metadata", "labels", default={})
        if host in groups and not supplied_leaves(labels) and labels.get(LEAVES) != groups[host]:
            cluster.patch("v1", "Node", node["metadata"]["name"], {"metadata": {"labels": {LEAVES: groups[host]}}})
            changed.append(node["metadata"]["name"])
    return changed
