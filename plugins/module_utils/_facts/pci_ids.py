"""PCI ids as `vendor:device`, and the models and series that they stand for. For nodes and the controller."""

from __future__ import annotations

from typing import Any, Mapping


def _table(vendor: str, models: dict[str, str]) -> dict[str, str]:
    return {f"{vendor}:{device}": model for model, devices in models.items() for device in devices.split()}


ACCELERATOR_VENDORS = {"10de": "nvidia", "1da3": "intel", "1002": "amd"}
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

_NVIDIA = {
    "p100": "15f7 15f8 15f9",
    "p40": "1b38",
    "p4": "1bb3",
    "v100": "1db1 1db2 1db3 1db4 1db5 1db6 1db7 1db8 1df5 1df6",
    "t4": "1eb4 1eb8",
    "a100": "20b0 20b1 20b2 20b3 20b5 20b8 20f1",
    "a800": "20bd 20f3 20f5 20f6",
    "a30": "20b7 20b9",
    "a40": "2235",
    "a10": "2236 2238",
    "a10g": "2237",
    "a16": "25b6",  # The A2 has the same id.
    "l4": "27b8",
    "l2": "27b6",
    "l40": "26b5",
    "l40s": "26b9",
    "l20": "26b7 26ba",
    "h100": "2313 2321 2330 2331 2336 2337 2338 2339 233d",
    "h800": "2322 2324 233a",
    "h200": "2335 233b",
    "h20": "230c 230e 2328 2329 232c",
    "gh200": "2342 2348",
    "b100": "2920 29bc",
    "b200": "2901 2909",
    "gb200": "2941",
    "b300": "3182",
    "gb300": "31a1 31c2 31c3",
    "rtx-pro-6000": "2bb1 2bb4 2bb5",
    "gb10": "2e12",
}
_HABANA = {"gaudi": "1000 1001 1010 1011", "gaudi2": "1020 1021", "gaudi3": "1030 1060 1061 1062 1063"}
_AMD = {
    "mi100": "738c 738e",
    "mi210": "740f",
    "mi250": "7408 740c",
    "mi300a": "74a0",
    "mi300x": "74a1 74a9",
    "mi308x": "74a2 74a8",
    "mi325x": "74a5",
    "mi350x": "75a0",
    "mi355x": "75a3",
    "mi350p": "75a8",
}
_AMD_VIRTUAL = {
    "mi210": "7410",
    "mi300x": "74b5 74bd",
    "mi308x": "74b6 74bc",
    "mi325x": "74b9",
    "mi350x": "75b0",
    "mi355x": "75b3",
    "mi350p": "75b8",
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

VIRTUAL_FUNCTIONS = frozenset({**_table("1002", _AMD_VIRTUAL), **_table("15b3", _MELLANOX_VIRTUAL)})
ACCELERATORS = {
    **_table("10de", _NVIDIA),
    **_table("1da3", _HABANA),
    **_table("1002", _AMD),
    **_table("1002", _AMD_VIRTUAL),
}
NICS = {
    **_table("15b3", _MELLANOX),
    **_table("15b3", _MELLANOX_VIRTUAL),
    **_table("1d0f", {"efa": "efa0 efa1 efa2 efa3 efa4"}),
}
# Older than anything that the vendor's stacks, or our tests, have in mind.
ANCIENT_NICS = ("infinihost", "connectx-2")
# From here on Mellanox's ids are switch chips, cables and the management functions of a BlueField.
FIRST_MELLANOX_NON_NIC = "15b3:b200"

# The classes in which a device that the tables lack is still an accelerator. AMD's VGA class is left out: it holds
# desktop cards and the display chips of server boards.
ACCELERATOR_CLASSES = {"10de": ("0300", "0302"), "1002": ("0380", "1200"), "1da3": ("1200",)}
# The graphics inside AMD's processors may share class 0380 with Instinct cards. Their ids start with 1.
INTEGRATED_GRAPHICS = "1002:1"

# Baseboards whose NVLink switches hide behind management NICs. A model that we don't know may be one.
NIC_MANAGED_NVLINK = frozenset({"b100", "b200", "b300", "unknown"})

UP_TO_KEPLER, MAXWELL_TO_VOLTA = "up-to-kepler", "maxwell-to-volta"
TURING_TO_HOPPER, FROM_BLACKWELL = "turing-to-hopper", "from-blackwell"
BEFORE_GAUDI, FROM_GAUDI = "before-gaudi", "from-gaudi"
BEFORE_VEGA, VEGA, FROM_NAVI = "before-vega", "vega", "from-navi"
BEFORE_TURING = (UP_TO_KEPLER, MAXWELL_TO_VOLTA)
# Each series by its first id, since vendors number their chips in blocks. NVIDIA's last driver is 470 up to Kepler and
# 580 up to Volta. Its open module starts with Turing, and from Blackwell on there is no other.
_SERIES = {
    "10de": {"0000": UP_TO_KEPLER, "1340": MAXWELL_TO_VOLTA, "1e00": TURING_TO_HOPPER, "2900": FROM_BLACKWELL},
    "1da3": {"0000": BEFORE_GAUDI, "1000": FROM_GAUDI},
    "1002": {
        "0000": BEFORE_VEGA,
        "66a0": VEGA,
        "66b0": BEFORE_VEGA,
        "6860": VEGA,
        "6880": BEFORE_VEGA,
        "69a0": VEGA,
        "69b0": BEFORE_VEGA,
        "7310": FROM_NAVI,
        "7800": BEFORE_VEGA,
    },
}
_AN_ID_OF = {model: pci_id for pci_id, model in ACCELERATORS.items()}


def series(accelerator: Mapping[str, Any]) -> str | None:
    """Its series, by its `pci_id` or else its `model`. None where neither tells, as for many a Node."""
    pci_id = accelerator.get("pci_id") or _AN_ID_OF.get(accelerator["model"])
    if not pci_id:
        return None
    vendor, device = pci_id.split(":")
    return _SERIES[vendor][max(first for first in _SERIES[vendor] if first <= device)]


def needs_open_module(accelerator: Mapping[str, Any]) -> bool:
    """Whether only NVIDIA's open kernel module drives it."""
    return series(accelerator) == FROM_BLACKWELL or accelerator["model"] == "gh200"
