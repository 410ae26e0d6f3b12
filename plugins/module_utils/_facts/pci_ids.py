"""PCI ids as `vendor:device`, and the models and series that they stand for. For nodes and the controller."""

from __future__ import annotations

from .._hardware.models import MODELS, model_named
from .._hardware.vendors import FROM_BLACKWELL, VENDORS
from .shapes import Device


def _table(vendor: str, models: dict[str, str]) -> dict[str, str]:
    return {f"{vendor}:{device}": model for model, devices in models.items() for device in devices.split()}


def _accelerators(virtual: bool) -> dict[str, str]:
    return {
        f"{VENDORS[model.vendor].pci_vendor}:{device}": model.name
        for model in MODELS.values()
        for device in (model.virtual_ids if virtual else model.ids).split()
    }


ACCELERATOR_VENDORS = {vendor.pci_vendor: vendor.name for vendor in VENDORS.values()}
ACCELERATORS = {**_accelerators(virtual=False), **_accelerators(virtual=True)}
NIC_VENDORS = {"15b3": "mellanox", "1d0f": "amazon"}
# Their NICs, and those of any vendor that is not named here, count only where they have an RDMA device.
OTHER_NIC_VENDORS = {
    "14e4": "broadcom",
    "8086": "intel",
    "1dd8": "pensando",
    "1425": "chelsio",
    "1077": "qlogic",
    "1414": "microsoft",
    "19e5": "huawei",
    "1ded": "alibaba",
}

_MELLANOX = {
    "infinihost": "5a44 5e8c 6274 6278 6282",
    "connectx-2": "6340 634a 6368 6372 6732 673c 6746 6750 675a 6764 676e 6778",  # The first ConnectX shares these.
    "connectx-3": "1003 1007",
    "connect-ib": "1011",
    "connectx-4": "1013",
    "connectx-4-lx": "1015",
    "connectx-5": "1017 1019",
    "connectx-6": "101b",
    "connectx-6-dx": "101d",
    "connectx-6-lx": "101f",
    "connectx-7": "1021",
    "connectx-8": "1023",
    "connectx-9": "1025",
    "connectx-10": "1027",
    "bluefield": "a2d2",
    "bluefield-2": "a2d6",
    "bluefield-3": "a2d9 a2dc",
    "bluefield-4": "a2df",
}
_MELLANOX_VIRTUAL = {
    "connectx-2": "1002",
    "connectx-3": "1004",
    "connect-ib": "1012",
    "bluefield": "a2d3",
    "connectx-4": "1014",
    "connectx-4-lx": "1016",
    "connectx-5": "1018 101a",
    "connectx-6": "101c",
    "unknown": "101e",  # One id for the virtual functions of every later card.
}

VIRTUAL_FUNCTIONS = frozenset({**_accelerators(virtual=True), **_table("15b3", _MELLANOX_VIRTUAL)})
NICS = {
    **_table("15b3", _MELLANOX),
    **_table("15b3", _MELLANOX_VIRTUAL),
    **_table("1d0f", {"efa": "efa0 efa1 efa2 efa3 efa4"}),
}
# Older than anything that the vendor's stacks, or our tests, have in mind.
ANCIENT_NICS = ("infinihost", "connectx-2")
# From here on Mellanox's ids are switch chips, cables and the management functions of a BlueField.
FIRST_MELLANOX_NON_NIC = "15b3:b200"

# The graphics inside AMD's processors may share class 0380 with Instinct cards. Their ids start with 1.
INTEGRATED_GRAPHICS = "1002:1"


_AN_ID_OF = {model: pci_id for pci_id, model in ACCELERATORS.items()}


def series(accelerator: Device) -> str | None:
    """An accelerator's series, by its `pci_id` or else its `model`. None where neither tells, as for many a Node."""
    pci_id = accelerator.get("pci_id") or _AN_ID_OF.get(accelerator["model"])
    if not pci_id:
        return None
    vendor, device = pci_id.split(":")
    blocks = VENDORS[ACCELERATOR_VENDORS[vendor]].series
    return blocks[max(first for first in blocks if first <= device)]


def needs_open_module(accelerator: Device) -> bool:
    """Whether only NVIDIA's open kernel module drives an accelerator."""
    return series(accelerator) == FROM_BLACKWELL or model_named(accelerator["model"]).open_only
