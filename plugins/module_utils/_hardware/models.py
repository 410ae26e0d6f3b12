"""The table of accelerator models: one row for each, read by facts, recipes, pools, health and platforms.

It is Python and not YAML because hosts read it too.
"""

from __future__ import annotations

from dataclasses import dataclass

# The NVLink boards: one whose switches, if it has any, are on the PCI bus; one whose switches hide behind management
# NICs; and a tray of a rack that is one NVLink domain.
HGX, NIC_MANAGED, RACK = "hgx", "nic-managed", "rack"


@dataclass(frozen=True)
class Model:
    name: str
    vendor: str
    # Its PCI device ids, with blanks between them.
    ids: str
    # The sizes in GB that it comes in, each with the name of its MIG table in _kube/devices.yml, or None.
    memory: dict[int, str | None]
    # The device ids of its virtual functions.
    virtual_ids: str = ""
    # The NVLink board that it may sit on.
    board: str | None = None
    # Each GPU's active links on a board with switches. With None, GPUs are held to their neighbours.
    nvlinks: int | None = None
    # Whether every card of the model is linked, so that pools need no further evidence.
    always_linked: bool = False
    # The first driver branch that supports it, if that is later than its series says.
    least_driver: str | None = None
    # Whether it needs NVIDIA's open kernel module, although its series does not.
    open_only: bool = False


_ROWS = (
    Model("p100", "nvidia", "15f7 15f8 15f9", {12: None, 16: None}, board=HGX),
    Model("p40", "nvidia", "1b38", {24: None}),
    Model("p4", "nvidia", "1bb3", {8: None}),
    Model(
        "v100",
        "nvidia",
        "1db1 1db2 1db3 1db4 1db5 1db6 1db7 1db8 1df5 1df6",
        {16: None, 32: None},
        board=HGX,
        nvlinks=6,
    ),
    Model("t4", "nvidia", "1eb4 1eb8", {16: None}),
    Model("a100", "nvidia", "20b0 20b1 20b2 20b3 20b5 20b8 20f1", {40: "40gb", 80: "80gb"}, board=HGX, nvlinks=12),
    Model("a800", "nvidia", "20bd 20f3 20f5 20f6", {40: "40gb", 80: "80gb"}, board=HGX),
    Model("a30", "nvidia", "20b7 20b9", {24: "24gb"}),
    Model("a40", "nvidia", "2235", {48: None}),
    Model("a10", "nvidia", "2236 2238", {24: None}),
    Model("a10g", "nvidia", "2237", {24: None}),
    Model("a16", "nvidia", "25b6", {16: None}),  # The A2 has the same id.
    Model("l4", "nvidia", "27b8", {24: None}),
    Model("l2", "nvidia", "27b6", {24: None}),
    Model("l40", "nvidia", "26b5", {48: None}),
    Model("l40s", "nvidia", "26b9", {48: None}),
    Model("l20", "nvidia", "26b7 26ba", {48: None}),
    Model(
        "h100",
        "nvidia",
        "2313 2321 2330 2331 2336 2337 2338 2339 233d",
        {80: "80gb", 94: "94gb", 96: "96gb"},
        board=HGX,
        nvlinks=18,
    ),
    Model("h800", "nvidia", "2322 2324 233a", {80: "80gb", 94: "94gb"}, board=HGX),
    Model("h200", "nvidia", "2335 233b", {141: "141gb"}, board=HGX, nvlinks=18, always_linked=True),
    Model("h20", "nvidia", "230c 230e 2328 2329 232c", {96: "96gb", 141: None}, board=HGX),
    Model("gh200", "nvidia", "2342 2348", {96: "96gb", 144: "144gb"}, open_only=True),
    Model("b100", "nvidia", "2920 29bc", {}, board=NIC_MANAGED, always_linked=True, least_driver="570"),
    Model("b200", "nvidia", "2901 2909", {180: "180gb"}, board=NIC_MANAGED, always_linked=True, least_driver="570"),
    Model("gb200", "nvidia", "2941", {186: "186gb"}, board=RACK, always_linked=True, least_driver="570"),
    Model("b300", "nvidia", "3182", {269: "269gb"}, board=NIC_MANAGED, always_linked=True, least_driver="580"),
    Model("gb300", "nvidia", "31a1 31c2 31c3", {278: "278gb"}, board=RACK, always_linked=True, least_driver="580"),
    Model("rtx-pro-6000", "nvidia", "2bb1 2bb4 2bb5", {96: "rtx-96gb"}, least_driver="575"),
    Model("gb10", "nvidia", "2e12", {}),
    Model("gaudi", "intel", "1000 1001 1010 1011", {32: None}),
    Model("gaudi2", "intel", "1020 1021", {96: None}),
    Model("gaudi3", "intel", "1030 1060 1061 1062 1063", {128: None}),
    Model("mi100", "amd", "738c 738e", {32: None}),
    Model("mi210", "amd", "740f", {64: None}, virtual_ids="7410"),
    Model("mi250", "amd", "7408 740c", {64: None}),
    Model("mi300a", "amd", "74a0", {128: None}),
    Model("mi300x", "amd", "74a1 74a9", {192: None}, virtual_ids="74b5 74bd"),
    Model("mi308x", "amd", "74a2 74a8", {}, virtual_ids="74b6 74bc"),
    Model("mi325x", "amd", "74a5", {256: None}, virtual_ids="74b9"),
    Model("mi350x", "amd", "75a0", {288: None}, virtual_ids="75b0"),
    Model("mi355x", "amd", "75a3", {288: None}, virtual_ids="75b3"),
    Model("mi350p", "amd", "75a8", {}, virtual_ids="75b8"),
)
MODELS = {model.name: model for model in _ROWS}
_UNKNOWN = Model("unknown", "", "", {})


def model_named(name: str | None) -> Model:
    """A model's row, or an empty one for a model that the table lacks."""
    return MODELS.get(name or "", _UNKNOWN)
