"""PCI ids as `vendor:device`, and the models that they stand for. Plain data, for nodes and the controller."""

from __future__ import annotations


def _table(vendor: str, models: dict[str, str]) -> dict[str, str]:
    return {f"{vendor}:{device}": model for model, devices in models.items() for device in devices.split()}


ACCELERATOR_VENDORS = {"10de": "nvidia", "1da3": "intel", "1002": "amd"}
NIC_VENDORS = {"15b3": "mellanox", "1d0f": "amazon"}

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
    "connectx-4": "1013",
    "connectx-4-lx": "1015",
    "connectx-5": "1017 1019",
    "connectx-6": "101b",
    "connectx-6-dx": "101d",
    "connectx-6-lx": "101f",
    "connectx-7": "1021",
    "connectx-8": "1023",
    "connectx-9": "1025",
    "bluefield-2": "a2d6",
    "bluefield-3": "a2d9 a2dc",
    "bluefield-4": "a2df",
}
_MELLANOX_VIRTUAL = {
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

# The classes in which a device that the tables lack is still an accelerator. AMD's VGA class is left out: it holds
# desktop cards and the display chips of server boards.
ACCELERATOR_CLASSES = {"10de": ("0300", "0302"), "1002": ("0380", "1200"), "1da3": ("1200",)}
# The graphics inside AMD's processors may share class 0380 with Instinct cards. Their ids start with 1.
INTEGRATED_GRAPHICS = "1002:1"

# Baseboards whose NVLink switches hide behind management NICs. A model that we don't know may be one.
NIC_MANAGED_NVLINK = frozenset({"b100", "b200", "b300", "unknown"})
