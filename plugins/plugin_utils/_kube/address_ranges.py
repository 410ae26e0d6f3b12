"""The IPv4 ranges that a cluster uses for its nodes, pods and services."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Iterator

from .._base.nested import dig
from .client import Cluster
from .connection import suppress_forbidden
from .rails import LABEL as RAILS
from .vendor_names import NV_IPAM

PODS, SERVICES = "the cluster's pod network", "the cluster's service network"
# Where a cluster's whole ranges are written down, beside what is in use today: a ConfigMap of kube-system, and a
# pattern for the range in its values.
_SETTINGS = (
    ("kubeadm-config", "ClusterConfiguration", r"podSubnet: *(\S+)", PODS),
    ("kubeadm-config", "ClusterConfiguration", r"serviceSubnet: *(\S+)", SERVICES),
    ("cilium-config", "cluster-pool-ipv4-cidr", r"(\S+)", PODS),
)
Found = Iterator[tuple[str, str]]


def address_ranges(cluster: Cluster) -> Iterator[tuple[str, ipaddress.IPv4Network]]:
    """Each range with what it is for. A kubeconfig that only drains may not read all sources, and gets the rest."""
    sources: list[Callable[[Cluster], Found]] = [
        _of_nodes,
        _of_services,
        _of_api_service,
        _of_calico,
        _of_nv_ipam,
        _of_settings,
    ]
    for source in sources:
        with suppress_forbidden():
            for what, texts in source(cluster):
                for text in re.findall(r"\d+(?:\.\d+){3}(?:/\d+)?", texts):
                    yield what, ipaddress.IPv4Network(text, strict=False)


def _of_nodes(cluster: Cluster) -> Found:
    for node in cluster.each("v1", "Node"):
        yield from ((PODS, text) for text in dig(node, "spec", "podCIDRs", default=[]))
        for address in dig(node, "status", "addresses", default=[]):
            if address["type"] == "InternalIP":
                yield f"the management address of the Node {node['metadata']['name']}", address["address"]


def _of_services(cluster: Cluster) -> Found:
    for each in cluster.each("networking.k8s.io/v1", "ServiceCIDR"):
        yield from ((SERVICES, text) for text in each["spec"]["cidrs"])


def _of_api_service(cluster: Cluster) -> Found:
    yield SERVICES, dig(cluster.get("v1", "Service", "kubernetes", "default"), "spec", "clusterIP", default="")


def _of_calico(cluster: Cluster) -> Found:
    yield from ((PODS, pool["spec"]["cidr"]) for pool in cluster.each("crd.projectcalico.org/v1", "IPPool"))


def _of_nv_ipam(cluster: Cluster) -> Found:
    for pool in cluster.each(NV_IPAM, "IPPool"):
        if RAILS not in dig(pool, "metadata", "labels", default={}):
            yield f"the pods' addresses of the IPPool {pool['metadata']['name']}", pool["spec"]["subnet"]


def _of_settings(cluster: Cluster) -> Found:
    for name, key, pattern, what in _SETTINGS:
        text = dig(cluster.get("v1", "ConfigMap", name, "kube-system"), "data", key, default="")
        yield from ((what, found) for found in re.findall(pattern, text))
