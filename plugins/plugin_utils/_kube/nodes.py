"""What a Node object tells about its machine, with or without discovery labels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

from ...module_utils._facts.pci_ids import series
from ...module_utils._facts.shapes import Accelerator, OperatingSystem
from ...module_utils._hardware.models import MODELS
from ...module_utils._hardware.vendors import VENDORS
from .._base.documents import data_file
from .._base.nested import dig
from .objects import condition
from .record import FORMER_COUNT, NodeRecord, read_record
from .vendor_names import GPU_REPLICAS, MIG_CONFIG

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
NFD_PREFIX = "feature.node.kubernetes.io/"
CONTROL_PLANE = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
)
ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


def _unknown_system() -> OperatingSystem:
    return _system("")


@dataclass(frozen=True)
class Node:
    """A machine as its Node object describes it.

    `vendor` is None without an accelerator, `count` where the number is unknown, `record` empty without SSH.
    """

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[str, ...] = ()
    ready: bool = True
    address: str | None = None
    service: str = "none"
    instance_type: str | None = None
    os: OperatingSystem = field(default_factory=_unknown_system)
    arch: str = "x86_64"
    kernel: str = ""
    engine: str = ""
    engine_version: str = ""
    vendor: str | None = None
    model: str | None = None
    count: int | None = None
    # What it should have: by its instance type, or the most that was ever recorded.
    full_count: int = 0
    # Whether it has any Mellanox function, which is all that the Network Operator asks.
    mellanox_function: bool = False
    offers: Mapping[str, int] = field(default_factory=dict)
    capacity: Mapping[str, int] = field(default_factory=dict)
    record: NodeRecord = field(default_factory=NodeRecord)

    @property
    def discovered(self) -> bool:
        return any(label.startswith(NFD_PREFIX) for label in self.labels)

    @property
    def control_plane(self) -> bool:
        return any(label in self.labels for label in CONTROL_PLANE)

    @property
    def on_azure(self) -> bool:
        return bool(re.match(platforms()["azure"]["size"], self.instance_type or ""))

    @property
    def mellanox(self) -> bool:
        """Whether it has a Mellanox RDMA card. The function of Azure's Accelerated Networking is none."""
        only_ethernet = self.on_azure and not re.match(platforms()["azure"]["infiniband"], self.instance_type or "")
        return self.mellanox_function and not only_ethernet

    @property
    def accelerator(self) -> Accelerator:
        """One of its accelerators, in the form of the facts. Both values are None on a node that has none."""
        return cast(Accelerator, {"vendor": self.vendor, "model": self.model})

    @property
    def series(self) -> str | None:
        """The series of its oldest accelerator, as far as the record, the model or GPU feature discovery tells."""
        family = platforms()["gpu_families"].get(self.labels.get("nvidia.com/gpu.family"))
        return self.record.get("series") or family or series(self.accelerator)

    @property
    def all_left_alone(self) -> bool:
        """Whether none of its accelerators is the host's own, so that it has none to offer."""
        return bool(self.record.get("left_alone")) and not self.record.get("accelerators")

    @property
    def engine_lacks_cdi(self) -> bool:
        """Whether its engine is a containerd from before 1.7, which ignores a device plugin's CDI devices."""
        return self.engine == "containerd" and self.engine_version.lstrip("v").startswith(("1.4.", "1.5.", "1.6."))

    @property
    def partitioned(self) -> bool:
        return _partitioned(self.labels)

    @property
    def accelerators_offered(self) -> int:
        """How many it offers, under any of its vendor's resource names: whole, shared or partitioned."""
        return sum(count for name, count in self.offers.items() if vendor_of_resource(name) == (self.vendor or ""))


def platforms() -> dict[str, Any]:
    return data_file(Path(__file__).parent / "data" / "platforms.yml")


@cache
def models() -> dict[str, str]:
    """Every known model's vendor."""
    return {model.name: model.vendor for model in MODELS.values()}


@cache
def vendor_of_resource(resource: str) -> str | None:
    return next((vendor.name for vendor in VENDORS.values() if re.match(vendor.resource_prefixes, resource)), None)


def read_node(raw: Mapping[str, Any]) -> Node:
    labels = dig(raw, "metadata", "labels", default={})
    info = dig(raw, "status", "nodeInfo", default={})
    record = read_record(raw) or {}
    offers, capacity = (
        {name: quantity(count) for name, count in dig(raw, "status", part, default={}).items() if "/" in name}
        for part in ("allocatable", "capacity")
    )
    instance_type = labels.get(INSTANCE_TYPE) or labels.get("beta.kubernetes.io/instance-type")
    typed_model, typed_count = _instance(instance_type or "")
    if typed_count:
        typed_count = max(0, typed_count - record.get("left_alone", 0))
    named = (_model_in(labels[label]) for label in platforms()["model_labels"] if label in labels)
    model = next(filter(None, named), typed_model)
    vendor = _vendor(labels, offers, model)
    addresses = {item["type"]: item["address"] for item in dig(raw, "status", "addresses", default=[])}
    return Node(
        name=raw["metadata"]["name"],
        labels=labels,
        annotations=dig(raw, "metadata", "annotations", default={}),
        taints=tuple(taint["key"] for taint in dig(raw, "spec", "taints", default=[])),
        ready=condition(raw, "Ready").get("status") == "True",
        address=addresses.get("InternalIP") or addresses.get("ExternalIP"),
        service=_service(labels, info.get("kubeletVersion", ""), dig(raw, "spec", "providerID", default="")),
        instance_type=instance_type,
        os=_system(info.get("osImage", "")),
        arch=ARCHITECTURES.get(info.get("architecture", "amd64"), info.get("architecture", "")),
        kernel=info.get("kernelVersion", ""),
        engine=info.get("containerRuntimeVersion", "").partition(":")[0].replace("cri-o", "crio"),
        engine_version=info.get("containerRuntimeVersion", "").partition("://")[2],
        vendor=vendor,
        model=(model or "unknown") if vendor else None,
        count=(record.get("accelerators") or typed_count or _counted(labels, offers)) if vendor else None,
        full_count=max(record.get(FORMER_COUNT) or 0, typed_count or 0),
        mellanox_function=_has_mellanox(labels, record, capacity),
        offers=offers,
        capacity=capacity,
        record=record,
    )


def short_arch(arch: str) -> str:
    """An architecture as Kubernetes, image tags and apt spell it: amd64 for x86_64."""
    return next((short for short, name in ARCHITECTURES.items() if name == arch), arch)


def quantity(text: Any) -> int:
    """A count of devices, which the server may write as 1k. Anything else is 0."""
    match = re.fullmatch(r"(\d+)([kM]|Ki|Mi|)", str(text))
    return int(match[1]) * {"": 1, "k": 10**3, "M": 10**6, "Ki": 2**10, "Mi": 2**20}[match[2]] if match else 0


def _service(labels: Mapping[str, str], kubelet: str, provider: str) -> str:
    evidence = {"label": "\n".join(labels), "kubelet": kubelet, "provider": provider}
    for service, patterns in platforms()["services"].items():
        if any(re.search(pattern, evidence[kind], re.MULTILINE) for kind, pattern in patterns.items()):
            return str(service)
    return "none"


@cache
def _system(image: str) -> OperatingSystem:
    entry: Mapping[str, Any] = next((item for item in platforms()["systems"] if re.search(item["match"], image)), {})
    number = re.search(r"\d+(\.\d+)?", image)
    return {
        "id": entry.get("id", "unknown"),
        "version": number[0] if number else "",
        "family": entry.get("family", "other"),
        "immutable": entry.get("immutable", False),
        "name": image,
    }


def names_model(text: str, model: str | None) -> bool:
    """Whether a product's or an instance type's name has this model in it, as whole words."""
    return f"-{model}-" in f"-{re.sub(r'[^a-z0-9]+', '-', text.lower())}-"


@cache
def _model_in(text: str) -> str | None:
    return next((model for model in models() if names_model(text, model)), None)


@cache
def _instance(instance_type: str) -> tuple[str | None, int | None]:
    family, _mark, size = instance_type.partition(".")
    if known := platforms()["ec2"].get(family):
        return known["model"], known["sizes"].get(size)
    for entry in platforms()["instance_types"]:
        if match := re.search(entry["match"], instance_type, re.IGNORECASE):
            count = entry.get("count") or match.groupdict().get("count")
            return entry.get("model") or _model_in(instance_type), int(count) if count else None
    return None, None


def _vendor(labels: Mapping[str, str], offers: Mapping[str, int], model: str | None) -> str | None:
    if labels.get("accel.fleet/vendor") in VENDORS:
        return labels["accel.fleet/vendor"]
    if model:
        return models()[model]
    offered = {vendor_of_resource(name) for name, count in offers.items() if count}
    for vendor in VENDORS.values():
        if vendor.name in offered or any(labels.get(label) == "true" for label in vendor.labels):
            return vendor.name
    if "cloud.google.com/gke-accelerator" in labels or labels.get("kubernetes.azure.com/accelerator") == "nvidia":
        return "nvidia"
    return None


def _partitioned(labels: Mapping[str, str]) -> bool:
    return labels.get(MIG_CONFIG, "all-disabled") != "all-disabled"


def _counted(labels: Mapping[str, str], offers: Mapping[str, int]) -> int | None:
    """A node's number of accelerators, if labels or resources tell it.

    Under MIG, labels and resources count partitions, not GPUs.
    """
    if _partitioned(labels):
        return None
    whole = next(filter(None, (offers.get(vendor.resource) for vendor in VENDORS.values())), 0)
    labelled = next(filter(None, (labels.get(vendor.count_label or "") for vendor in VENDORS.values())), 0)
    replicas = quantity(labels.get(GPU_REPLICAS, 1)) or 1
    return quantity(labelled) or whole // replicas or None


def _has_mellanox(labels: Mapping[str, str], record: NodeRecord, capacity: Mapping[str, int]) -> bool:
    if "nic_vendors" in record:
        recorded = "mellanox" in record["nic_vendors"]
    else:
        recorded = bool(record.get("nics")) and "efa" not in (record.get("rdma"), record.get("rdma_stack"))
    if recorded or any(count and re.match(platforms()["mellanox_resources"], name) for name, count in capacity.items()):
        return True
    return any(labels.get(label) == "true" for label in platforms()["mellanox_labels"])
