"""Accelerators as a cluster counts them: resource names, what pods hold, memory sizes and MIG layouts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ...module_utils._hardware.models import model_named
from ...module_utils._hardware.vendors import VENDORS
from .._base.documents import data_file
from .client import LIVE_PODS, Cluster
from .connection import suppress_forbidden
from .nodes import quantity
from .objects import Object

BALANCED = "balanced"
SHARED = "nvidia.com/gpu.shared"
MIG_PREFIX = "nvidia.com/mig-"


@cache
def knowledge() -> dict[str, Any]:
    """The MIG tables, and the patterns for the resources of RDMA devices and of accelerators."""
    accelerators = "|".join(vendor.resource_pattern for vendor in VENDORS.values())
    return {**data_file(Path(__file__).with_suffix(".yml")), "accelerator_resources": f"^({accelerators})$"}


def whole_resource(vendor: str) -> str:
    return VENDORS[vendor].resource


@cache
def is_accelerator(resource: str) -> bool:
    return bool(re.match(knowledge()["accelerator_resources"], resource))


def is_rdma(resource: str) -> bool:
    return bool(re.match(knowledge()["rdma_resources"], resource))


def asked(pod: Mapping[str, Any]) -> dict[str, int]:
    """The accelerators that a pod holds or waits for, counted as the scheduler counts them."""

    def limit(container: Mapping[str, Any], resource: str) -> int:
        return quantity(((container.get("resources") or {}).get("limits") or {}).get(resource, 0))

    containers, starters = pod["spec"]["containers"], pod["spec"].get("initContainers") or []
    totals = {}
    for resource in {key for one in containers + starters for key in (one.get("resources") or {}).get("limits") or {}}:
        if is_accelerator(resource):
            sidecars = peak = 0
            for starter in starters:
                peak = max(peak, sidecars + limit(starter, resource))
                sidecars += limit(starter, resource) if starter.get("restartPolicy") == "Always" else 0
            totals[resource] = max(peak, sidecars + sum(limit(one, resource) for one in containers))
    return {resource: total for resource, total in totals.items() if total}


def memory_gb(model: str | None, mebibytes: int | None) -> int | None:
    """The size that the card is sold as. The driver reports up to a tenth less."""
    sizes = list(model_named(model).memory)
    if not mebibytes:
        return sizes[0] if len(sizes) == 1 else None
    reported = mebibytes / 1024
    return min((size for size in sizes if 0.9 * size <= reported <= size + 0.5), default=round(reported))


def mig_tables(model: str | None, memory: int | None) -> list[dict[str, Any]]:
    """The MIG table of that card, or each of its model's where the memory is not known."""
    sizes = model_named(model).memory.items()
    return [knowledge()["mig"][table] for size, table in sizes if table and memory in (size, None)]


def mig_profiles() -> list[str]:
    return sorted({profile for table in knowledge()["mig"].values() for profile in table["profiles"]})


def gpu_users(cluster: Cluster) -> dict[str, list[str]]:
    """The pods that hold accelerators, by node."""
    users: dict[str, list[str]] = {}
    for pod in cluster.each("v1", "Pod", fields=LIVE_PODS):
        if pod["spec"].get("nodeName") and asked(pod):
            users.setdefault(pod["spec"]["nodeName"], []).append("{namespace}/{name}".format(**pod["metadata"]))
    return users


def resource_slices(cluster: Cluster, node: str | None = None) -> list[Object]:
    """The ResourceSlices, or a node's. An account that was made to read Nodes may not see them."""
    with suppress_forbidden():
        return cluster.list("resource.k8s.io/v1", "ResourceSlice", fields=node and f"spec.nodeName={node}")
    return []
