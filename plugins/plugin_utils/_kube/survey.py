"""Cluster facts: the service, the nodes and their hardware, and what is installed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._base.nested import dig
from .client import Cluster
from .nodes import Node, models, read_node
from .objects import Object

NFD_WORKER = re.compile(r"node-feature-discovery.*worker|nfd-worker")
# On these the instance type or a label names the accelerator, and the cloud drives the RDMA cards.
SELF_DESCRIBING = ("eks", "gke")
CLOUDS = (*SELF_DESCRIBING, "aks", "oke")


@dataclass(frozen=True)
class Survey:
    """A cluster's service, nodes and DaemonSets.

    `expected` are nameless nodes that stand for a node group scaled to zero.
    """

    service: str
    nodes: tuple[Node, ...]
    expected: tuple[Node, ...] = ()
    daemon_sets: tuple[Object, ...] = ()
    version: str = ""

    @classmethod
    def of_nodes(cls, nodes: Sequence[Node], service: str = "auto", named: Sequence[str] = ()) -> Survey:
        """Survey these nodes. `named` are the models in accel_accelerator."""
        if service == "auto":
            seen = Counter(node.service for node in nodes if node.service != "none")
            service = seen.most_common(1)[0][0] if seen else "none"
        found = tuple(_with_named_model(node, named) for node in nodes)
        # The new nodes will most likely run the system that the others run.
        like = next((node for node in nodes if not node.control_plane), Node(""))
        expected = tuple(
            Node(
                "",
                service=service,
                os=like.os,
                kernel=like.kernel,
                engine=like.engine,
                vendor=models()[model],
                model=model,
            )
            for model in named
            if not any(node.model == model for node in found)
        )
        return cls(service, found, expected)

    def of(self, vendor: str | None = None) -> list[Node]:
        """The accelerator nodes of one vendor or of all, expected ones included."""
        return [node for node in (*self.nodes, *self.expected) if node.vendor and vendor in (None, node.vendor)]

    @property
    def nfd_workers(self) -> list[Object]:
        return [item for item in self.daemon_sets if NFD_WORKER.search(item["metadata"]["name"])]

    @property
    def hardware(self) -> str:
        """The cluster's accelerators in words, such as "16 x h100 on 2 nodes"."""
        parts = []
        for model, vendor in sorted({(str(node.model), node.vendor) for node in self.of()}):
            group = [node for node in self.of(vendor) if node.model == model and node.name]
            name = f"{vendor} (unknown model)" if model == "unknown" else model
            total = (
                f"{sum(node.count or 0 for node in group)} x " if group and all(node.count for node in group) else ""
            )
            parts.append(f"{total}{name} on {len(group)} node{'' if len(group) == 1 else 's'}")
        return ", ".join(parts) or "no accelerator"

    def facts(self) -> dict[str, Any]:
        """The survey as Ansible facts.

        Nodes that are alike share one entry, so that the size does not grow with the cluster.
        """
        kinds = Counter(
            (node.vendor, node.model, node.count, node.mellanox, node.instance_type, node.os["name"], node.engine)
            for node in self.nodes
        )
        keys = ("vendor", "model", "accelerators", "mellanox", "instance_type", "os", "engine")
        return {
            "service": self.service,
            "version": self.version,
            "hardware": self.hardware,
            "node_groups": [{**dict(zip(keys, kind, strict=True)), "nodes": count} for kind, count in kinds.items()],
            "feature_discovery": [item["metadata"]["namespace"] for item in self.nfd_workers],
        }


def survey(
    cluster: Cluster,
    service: str = "auto",
    named: Sequence[str] = (),
    amend: Callable[[Object], Mapping[str, Any]] | None = None,
) -> Survey:
    nodes = [read_node(amend(raw) if amend else raw) for raw in cluster.each("v1", "Node")]
    linux = [node for node in nodes if node.labels.get("kubernetes.io/os", "linux") == "linux"]
    daemon_sets = tuple(
        {
            "metadata": {**item["metadata"], "managedFields": None},
            "selector": dig(item, "spec", "selector", "matchLabels"),
        }
        for item in cluster.each("apps/v1", "DaemonSet")
    )
    return replace(Survey.of_nodes(linux, service, named), daemon_sets=daemon_sets, version=cluster.version())


def _with_named_model(node: Node, named: Sequence[str]) -> Node:
    """A node with its unknown model filled in.

    Feature discovery tells the vendor alone. If the user names one model of that vendor, this is it.
    """
    candidates = [model for model in named if models()[model] == node.vendor]
    return replace(node, model=candidates[0]) if node.model == "unknown" and len(candidates) == 1 else node
