"""A node as pools see it: its accelerators and their topology."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._hardware.models import model_named
from ...module_utils._hardware.vendors import BEFORE_TURING
from ...module_utils._versions import numbers
from .._base.nested import dig
from .._kube import names
from .._kube.devices import is_accelerator, is_rdma, memory_gb
from .._kube.nodes import Node, quantity
from .._kube.rails import PodRails
from .._kube.surroundings import Surroundings
from .._kube.vendor_names import GPU_CLIQUE, GPU_PRODUCT, RUNNING_DRIVER

TOPOLOGY_LABELS = (names.GPUS, names.MEMORY, names.RDMA, names.GPUDIRECT, names.NVLINK, names.NVLINK_DOMAIN)
OWN_LABELS = (names.POOL, names.DIVISION, *TOPOLOGY_LABELS)
DOCUMENT_KEYS = (
    "name",
    "vendor",
    "model",
    "gpus",
    "memory_gb",
    "nvlink",
    "nvlink_domain",
    "rdma",
    "gpudirect",
    "labels",
)

# The H100 SXM calls itself NVIDIA-H100-80GB-HBM3.
LINKED_PRODUCT = re.compile(r"SXM|-NVL|HBM3")
# What a GPU reports whose NVLink fabric ends at its own node.
NO_FABRIC = "00000000-0000-0000-0000-000000000000."
DMA_BUF_KERNEL = (5, 12)
OPEN_MODULES_BY_DEFAULT = 570


@dataclass(frozen=True)
class GpuNode:
    name: str
    vendor: str
    model: str
    gpus: int | None = None
    memory_gb: int | None = None
    nvlink_domain: str | None = None
    rdma: bool = False
    gpudirect: bool = False
    rails: PodRails | None = None
    ready: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)
    devices: Mapping[str, int] = field(default_factory=dict)  # every extended resource that it offers

    @classmethod
    def of(cls, node: Node, around: Surroundings) -> GpuNode | None:
        """Describe a Node for pools. None for a node without accelerators of its own."""
        labels = node.labels
        vendor, model = node.vendor, node.model or "unknown"
        if not vendor or node.all_left_alone:
            return None
        product = labels.get(GPU_PRODUCT, "")
        # Under MIG, discovery describes an instance. Our own labels remember the card.
        reported = None if "-MIG-" in product else quantity(labels.get("nvidia.com/gpu.memory", 0))
        remembered = None if reported else quantity(labels.get(names.MEMORY, 0))
        devices = {name: count for name, count in node.offers.items() if count}
        # One node's sick RDMA device must not take RDMA away from its whole pool.
        devices |= {name: count for name, count in node.capacity.items() if count and is_rdma(name)}
        rdma = bool(node.record.get("rdma")) or node.mellanox or any(map(is_rdma, devices))
        gpus = quantity(labels.get(names.GPUS, 0)) if names.DIVISION in labels else None
        return cls(
            node.name,
            vendor,
            model,
            gpus=gpus or node.count or quantity(labels.get(names.GPUS, 0)) or None,
            memory_gb=remembered or memory_gb(model, reported),
            nvlink_domain=_nvlink_domain(node, product),
            rdma=rdma,
            gpudirect=rdma and _gpudirect(node, around),
            rails=around.rails_of(node),
            ready=node.ready,
            labels=labels,
            devices=devices,
        )

    @property
    def nvlink(self) -> bool:
        return self.nvlink_domain is not None

    @property
    def offered(self) -> dict[str, int]:
        return {name: count for name, count in self.devices.items() if is_accelerator(name)}

    def document(self) -> dict[str, Any]:
        """What a pool's JMESPath expression sees."""
        document = {key: getattr(self, key) for key in DOCUMENT_KEYS}
        return {**document, "labels": {key: value for key, value in self.labels.items() if key not in OWN_LABELS}}

    def topology(self) -> dict[str, str | None]:
        """Its topology labels, with None for each that it must not have."""
        values = (self.gpus, self.memory_gb, self.rdma, self.gpudirect, self.nvlink, self.nvlink_domain)
        texts = (None if value is None else str(value).lower() for value in values)
        return dict(zip(TOPOLOGY_LABELS, texts, strict=True))


def _nvlink_domain(node: Node, product: str) -> str | None:
    """The rack's fabric where there is one, else the node itself."""
    clique = node.labels.get(GPU_CLIQUE)
    if clique and not clique.startswith(NO_FABRIC):
        return clique
    linked = node.record.get("nvswitches") or model_named(node.model).always_linked or LINKED_PRODUCT.search(product)
    if not linked or node.count == 1:
        return None
    if len(node.name) <= 63:
        return node.name
    return f"{node.name[:50]}-{hashlib.sha256(node.name.encode()).hexdigest()[:12]}"


def _gpudirect(node: Node, around: Surroundings) -> bool:
    """Whether a node has GPUDirect RDMA: as verified over SSH, or else as the operator's driver is set up."""
    if node.record.get("gpudirect"):
        return True
    driver = dig(around.gpu_operator, "driver", default={})
    owner = dig(node.record, "owners", "driver", default="operator")
    if node.vendor != "nvidia" or owner != "operator" or not around.gpu_operator or driver.get("enabled") is False:
        return False
    if dig(driver, "rdma", "enabled"):
        return True
    flavour = driver.get("kernelModuleType", "auto")
    branch = quantity(node.labels.get(RUNNING_DRIVER, "").partition(".")[0])
    kernel = numbers(node.kernel)[:2]
    is_open = flavour == "open" or (flavour == "auto" and branch >= OPEN_MODULES_BY_DEFAULT)
    return is_open and kernel >= DMA_BUF_KERNEL and node.series not in BEFORE_TURING
