import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts import pci

from tests.lab.pci_tree import config_space

GPU, NIC, PORT = "0000:18:00.0", "0000:19:00.0", "0000:15:01.0"
H100, CX7 = "10de:2330", "15b3:1021"

KINDS = {
    "h100": (H100, "0302", ("nvidia", "h100")),
    "unknown-newer-card": ("10de:2c3a", "0302", ("nvidia", "unknown")),
    "workstation-card": ("10de:2bb1", "0300", ("nvidia", "rtx-pro-6000")),
    "gaudi3": ("1da3:1060", "1200", ("intel", "gaudi3")),
    "gaudi2-in-another-class": ("1da3:1020", "0b40", ("intel", "gaudi2")),
    "mi300x": ("1002:74a1", "1200", ("amd", "mi300x")),
    "unknown-instinct": ("1002:75ff", "1200", ("amd", "unknown")),
    "nvswitch": ("10de:22a3", "0680", None),
    "grace-bridge": ("10de:22b2", "0604", None),
    "audio-function": ("10de:1aef", "0403", None),
    "bmc-display": ("1a03:2000", "0300", None),
    "ryzen-graphics": ("1002:150e", "0380", None),
    "ati-server-display": ("1002:515e", "0300", None),
}


@pytest.mark.parametrize(("pci_id", "pci_class", "expected"), KINDS.values(), ids=KINDS)
def test_what_counts_as_an_accelerator(tree, pci_id, pci_class, expected):
    tree.device(GPU, pci_id, pci_class)
    assert [(a["vendor"], a["model"]) for a in tree.facts()["accelerators"]] == ([expected] if expected else [])


def test_a_machine_without_accelerators(tree):
    tree.device("0000:00:00.0", "8086:29c0", "0600")
    tree.device("0000:00:07.0", "10de:03ef", "0680")  # An nForce chipset's Ethernet calls itself a bridge.
    tree.device("0000:00:08.0", "1d0f:ec20", "0200")  # ENA has no RDMA.
    tree.device("0000:00:09.0", "15b3:c2d5", "0801")
    facts = tree.facts()
    assert (facts["accelerators"], facts["nics"], facts["nvswitches"], facts["engine"]) == ([], [], 0, None)


def test_an_accelerator_in_full(tree):
    tree.device(GPU, H100, "0302", parents=[PORT], numa=1, driver="nouveau")
    assert tree.facts()["accelerators"] == [
        {
            "address": GPU, "vendor": "nvidia", "model": "h100", "pci_id": H100, "numa": 1, "driver": "nouveau",
            "vgpu": False, "virtual_function": False, "virtual_functions": 0, "bridges": [PORT],
            "closest_nic": None, "nic_distance": None, "uuid": None, "serial": None, "seat": None,
        }
    ]  # fmt: skip


def test_two_gpus_behind_a_switch_get_a_fabric_nic_each_and_not_the_storage_card(tree):
    for bus, pci_id in enumerate(["15b3:101d", H100, H100, CX7, CX7], 0x20):
        tree.device(f"0000:{bus:x}:00.0", pci_id, "0302" if pci_id == H100 else "0200", parents=[PORT], numa=0)
    tree.device("0000:20:00.1", "15b3:101d", "0200", parents=[PORT], numa=0)
    tree.device("0000:05:00.0", CX7, "0200", numa=0)
    assert [gpu["closest_nic"] for gpu in tree.facts()["accelerators"]] == ["0000:23:00.0", "0000:24:00.0"]


def test_on_a_guests_flat_bus_the_numa_node_decides(tree):
    tree.device("0000:00:04.0", H100, "0302", numa=1)
    tree.device("0000:00:05.0", CX7, "0207", numa=0)
    tree.device("0000:80:00.0", CX7, "0207", numa=1)
    (gpu,) = tree.facts()["accelerators"]
    assert (gpu["closest_nic"], gpu["nic_distance"]) == ("0000:80:00.0", "numa")


def test_virtual_functions_on_their_host(tree):
    tree.device(GPU, H100, "0302")
    tree.device("0000:18:00.4", H100, "0302", physfn=GPU)
    tree.device(NIC, CX7, "0207")
    tree.device("0000:19:00.2", "15b3:101e", "0207", physfn=NIC)
    facts = tree.facts()
    assert [(gpu["virtual_functions"], gpu["closest_nic"]) for gpu in facts["accelerators"]] == [(1, NIC)]
    assert [(nic["model"], nic["virtual_function"]) for nic in facts["nics"]] == [
        ("connectx-7", False),
        ("connectx-7", True),
    ]


def test_a_guests_virtual_function_is_known_by_its_id(tree):
    tree.device(GPU, "1002:74b5", "1200")
    assert [(gpu["model"], gpu["virtual_function"]) for gpu in tree.facts()["accelerators"]] == [("mi300x", True)]


LOOP = config_space()[:0x69] + b"\x60" + config_space()[0x6A:]
VGPUS = {
    "vgpu": (config_space(vgpu=True), True),
    "passed-through": (config_space(), False),
    "as-a-user": (config_space(vgpu=True)[:64], None),
    "capabilities-in-a-loop": (LOOP, False),
}


@pytest.mark.parametrize(("config", "expected"), VGPUS.values(), ids=VGPUS)
def test_a_vgpu_is_recognised_without_a_driver(tree, config, expected):
    tree.dmi(sys_vendor="VMware, Inc.").device(GPU, "10de:27b8", "0302", config=config)
    assert tree.facts()["accelerators"][0]["vgpu"] is expected


ACS = {
    "redirecting": (config_space(acs=0x1D), "on"),
    "cleared": (config_space(acs=0), "off"),
    "after-disable_acs_redir": (config_space(acs=0x11), "off"),
    "no-capability": (config_space(), "off"),
    "conventional-pci": (config_space()[:256], "off"),
    "as-a-user": (config_space(acs=0x1D)[:64], "unknown"),
    "no-answer": (b"\xff" * 4096, "unknown"),
}


@pytest.mark.parametrize(("config", "state"), ACS.values(), ids=ACS)
@pytest.mark.parametrize("behind", [GPU, NIC])
def test_acs_on_the_path_whatever_the_bridges_vendor(tree, config, state, behind):
    tree.device(PORT, "abcd:0001", "0604", config=config)
    tree.device("0000:00:1c.0", "8086:1bbc", "0604", config=config_space(acs=0x1D))
    tree.device(GPU, H100, "0302", parents=[PORT] if behind == GPU else [])
    tree.device(NIC, CX7, "0207", parents=[PORT] if behind == NIC else [])
    assert tree.facts()["acs"] == {"state": state, "bridges": [PORT] if state == "on" else []}


def test_a_guest_cannot_see_the_hosts_acs(tree):
    tree.dmi(sys_vendor="QEMU").device(GPU, H100, "0302")
    assert tree.facts()["acs"]["state"] == "unknown"


def test_slow_files_are_read_only_as_far_as_needed(tree, monkeypatch):
    tree.device(PORT, "8086:352a", "0604", config=config_space(acs=0))
    tree.device(GPU, H100, "0302", parents=[PORT], config=config_space())
    tree.device(NIC, CX7, "0207", parents=[PORT], config=config_space(), vpd=b"PN")
    reads, real = [], pci.read_at
    monkeypatch.setattr(pci, "read_at", lambda *given: reads.append((given[1], given[3])) or real(*given))
    tree.facts()
    assert reads == [(f"/sys/bus/pci/devices/{PORT}/config", 8)] * 2


def add_port(tree, device, address, state, layer, rate):
    files = {"state": state, "link_layer": layer, "rate": rate}
    tree.write({f"/sys/class/infiniband/{device}/ports/1/{name}": f"{text}\n" for name, text in files.items()})
    if address:
        tree.link(f"/sys/class/infiniband/{device}/device", f"../../../{address}")


def test_nvlink_management_nics_are_not_fabric(tree):
    tree.device(GPU, "10de:2901", "0302")
    tree.device(NIC, CX7, "0200", vpd=b"\x82ConnectX-7")
    tree.device("0000:05:00.0", CX7, "0207", vpd=b"\x90VA..SMDL=SW_MNG")
    add_port(tree, "mlx5_0", "0000:05:00.0", "4: ACTIVE", "InfiniBand", "100 Gb/sec (2X HDR)")
    facts = tree.facts()
    assert (facts["nvlink_management_nics"], [nic["address"] for nic in facts["nics"]]) == (1, [NIC])
    assert facts["rdma_ports"] == []


def test_rdma_ports(tree):
    add_port(tree, "mlx5_10", NIC, "1: DOWN", "Ethernet", "")
    add_port(tree, "mlx5_2", NIC, "4: ACTIVE", "InfiniBand", "400 Gb/sec (4X NDR)")
    add_port(tree, "rxe0", None, "4: ACTIVE", "Ethernet", "2.5 Gb/sec (1X SDR)")
    assert [tuple(port.values()) for port in tree.facts()["rdma_ports"]] == [
        ("mlx5_2", 1, NIC, "active", "infiniband", 400),
        ("mlx5_10", 1, NIC, "down", "ethernet", None),
        ("rxe0", 1, None, "active", "ethernet", 2.5),
    ]
