"""Device trees rebuilt from real machines' captures."""

import functools
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts.rails import rails_of

from tests.lab.pci_tree import config_space

PCI_IDS = Path("/usr/share/misc/pci.ids")
ACS_BITS = {"SrcValid": 1, "TransBlk": 2, "ReqRedir": 4, "CmpltRedir": 8, "UpstreamFwd": 16}


@functools.cache
def public_names():
    """Vendors, devices and classes by name, from the PCI ID Project's list."""
    if not PCI_IDS.exists():
        pytest.skip(f"{PCI_IDS} is absent: install the package pci.ids")
    vendors, devices, classes = {}, {}, {}
    ids, _, class_part = PCI_IDS.read_text().partition("\nC 00")
    for tab, number, name in re.findall(r"(?m)^(\t?)([0-9a-f]{4})  (.*)", ids):
        if tab:
            devices.setdefault((vendor, name), number)  # noqa: F821
        else:
            vendor = number
            vendors.setdefault(name, []).append(vendor)
    for kind, number, name in re.findall(r"(?m)^(C |\t)([0-9a-f]{2})  (.*)", "C 00" + class_part):
        if kind == "C ":
            base = number
        else:
            classes[name] = base + number
    return vendors, devices, classes


def identify(kind, name):
    numbered = re.search(r"\[(\w{4}:\w{4})\]", name)
    if numbered:
        return numbered[1], kind[-5:-1]
    vendors, devices, classes = public_names()
    name = re.sub(r" \((rev|prog-if) .*", "", name)
    maker = next(name[:end] for end in range(len(name), 0, -1) if name[:end] in vendors)
    model = name[len(maker) + 1 :]
    vendor = next((v for v in vendors[maker] if (v, model) in devices), vendors[maker][0])
    device = model[7:] if re.fullmatch(r"Device \w{4}", model) else devices.get((vendor, model), "ffff")
    return f"{vendor}:{device}", classes.get(kind, "ffff")


def from_lspci(tree, path):
    bridges = []
    for address, kind, name, details in re.findall(r"(?m)^([0-9a-f:.]+) (.*?): (.*)((?:\n\t.*)*)", path.read_text()):
        address = address if address.count(":") == 2 else f"0000:{address}"
        numa = re.search(r"NUMA node: (\d+)", details)
        control = re.search(r"ACSCtl:(.*)", details)
        acs = control and sum(bit for flag, bit in ACS_BITS.items() if f"{flag}+" in control[1])
        parents = [bridge for bridge, first, last in bridges if first <= address[5:7] <= last]
        more = {"parents": parents, "numa": numa[1] if numa else -1, "config": config_space(acs)}
        tree.device(address, *identify(kind, name), **more)
        if buses := re.search(r"secondary=(\w\w), subordinate=(\w\w)", details):
            bridges.append((address, *buses.groups()))
    return tree.facts()


LSPCI = {
    "gce-v100.txt": ({"v100": 1}, 0, {}, 0),
    "lspci-vvv": ({"h100": 8}, 4, {"connectx-7": 8, "connectx-6-dx": 4}, 0),
    "lspci.gb200": ({"gb200": 4}, 0, {"connectx-7": 4, "bluefield-3": 4}, 0),
    "lspci.nn.a10": ({"a10": 1}, 0, {"unknown": 1}, 1),
    "lspci.nn.a100": ({"a100": 8}, 6, {"connectx-6": 8, "connectx-4-lx": 1}, 9),
}


@pytest.mark.parametrize("name", LSPCI)
def test_lspci_capture(tree, shared, name):
    facts = from_lspci(tree, shared / "samples/lspci" / name)
    assert (
        Counter(gpu["model"] for gpu in facts["accelerators"]),
        facts["nvswitches"],
        Counter(nic["model"] for nic in facts["nics"]),
        sum(nic["virtual_function"] for nic in facts["nics"]),
    ) == LSPCI[name]


def test_real_h100_server_has_its_topology_and_no_redirect_on_its_paths(tree, shared):
    facts = from_lspci(tree, shared / "samples/lspci/lspci-vvv")
    buses = [(gpu["address"][5:7], gpu["closest_nic"][5:7], gpu["numa"]) for gpu in facts["accelerators"]]
    assert buses == [
        ("19", "1a", 0), ("3b", "3c", 0), ("4c", "4d", 0), ("5d", "5e", 0),
        ("9b", "9c", 1), ("bb", "bc", 1), ("cb", "cc", 1), ("db", "dc", 1),
    ]  # fmt: skip
    assert facts["accelerators"][0]["bridges"] == ["0000:15:01.0", "0000:16:00.0", "0000:17:01.0"]
    # Four ports of this machine do redirect, but only NVSwitches lie behind them.
    assert facts["acs"] == {"state": "off", "bridges": []}


RAILS = {
    "lspci-vvv": [f"0000:{bus}:00.0" for bus in ("1a", "3c", "4d", "5e", "9c", "bc", "cc", "dc")],
    "lspci.gb200": [f"{domain}:03:00.0" for domain in ("0000", "0002", "0010", "0012")],
    "lspci.nn.a100": [f"010{n}:00:00.0" for n in range(1, 9)],
}


@pytest.mark.parametrize("name", RAILS)
def test_the_rails_of_real_servers_leave_out_their_other_cards(tree, shared, name):
    rails = rails_of(from_lspci(tree, shared / "samples/lspci" / name))
    assert [(rail["address"], rail["doubtful"]) for rail in rails] == [(address, False) for address in RAILS[name]]


def from_nccl(tree, path):
    """The facts, and for each GPU its NUMA node and the NICs that the file puts beside it.

    Most files give a class and no id, so any GPU or NIC of that class will do.
    """
    expected = {}

    def add(element, numa, parents):
        address = element.get("busid").lower()
        below = element.findall("pci")
        kind = "0604" if below else element.get("class", "0x0200")[2:6]
        usual = {"0302": "10de:20b0", "0380": "1002:740c", "0604": "10b5:9781"}.get(kind, "15b3:101b")
        given = element.get("vendor") and f"{element.get('vendor')[2:]}:{element.get('device')[2:]}"
        tree.device(address, given or usual, kind, parents=parents, numa=numa)
        return [(address, kind, parents)] + [
            found for child in below for found in add(child, numa, [*parents, address])
        ]

    for cpu in ElementTree.parse(path).iter("cpu"):
        found = [device for top in cpu.findall("pci") for device in add(top, cpu.get("numaid"), [])]
        for address, kind, parents in found:
            if kind[:2] == "03":
                beside = {nic for nic, nic_kind, above in found if nic_kind[:2] == "02" and above == parents}
                expected[address] = (int(cpu.get("numaid")), beside)
    return tree.facts(), expected


# GPUs, NICs, NICs that are some GPU's closest, and how far they are.
NCCL = {
    "aws-p4d-24xl-topo.xml": (8, 4, 4, {"switch": 8}),
    "aws-p5.48xl-topo.xml": (0, 32, 0, {}),
    "azure-ncv4-topo.xml": (4, 0, 0, {None: 4}),
    "azure-ndv2-topo.xml": (8, 1, 1, {"numa": 4, "remote": 4}),
    "azure-ndv4-topo.xml": (8, 8, 8, {"switch": 8}),
    "azure-ndv5-topo.xml": (8, 8, 8, {"switch": 8}),
    "oci-topo-flattened-b4.xml": (8, 8, 8, {"switch": 8}),
    "amd-topo_8p_90a.xml": (8, 1, 1, {"numa": 8}),
}


@pytest.mark.parametrize("name", NCCL)
def test_nccl_topology(tree, shared, name):
    facts, expected = from_nccl(tree, shared / "samples/nccl-topology" / name)
    gpus = facts["accelerators"]
    used = {gpu["closest_nic"] for gpu in gpus} - {None}
    assert (len(gpus), len(facts["nics"]), len(used), Counter(gpu["nic_distance"] for gpu in gpus)) == NCCL[name]
    for gpu in gpus:
        numa, beside = expected[gpu["address"]]
        assert gpu["numa"] == numa
        assert not beside or gpu["closest_nic"] in beside


def from_hwloc(tree, path):
    def add(element, numa, parents):
        node = element.find("object[@type='NUMANode']")
        numa = numa if node is None else node.get("os_index")
        if address := element.get("pci_busid"):
            kind, pci_id = element.get("pci_type").split()[:2]
            tree.device(address, pci_id.strip("[]"), kind, parents=parents, numa=numa)
            parents = [*parents, address]
        for child in element.findall("object"):
            add(child, numa, parents)

    add(ElementTree.parse(path).getroot(), -1, [])
    return tree.facts()


# One of the DGX-2's twelve NVSwitches has all its ids zeroed in the capture.
HWLOC = {
    "nvidiaDGX2.xml": ({("v100", 0, 5): 8, ("v100", 1, 5): 8}, 11),
    "power8gpudistances.xml": ({("p100", 0, 1): 2, ("p100", 1, 1): 2}, 0),
    "nvidia-dgx-gb10.xml": ({}, 0),
}


@pytest.mark.parametrize("name", HWLOC)
def test_hwloc_topology(tree, shared, name):
    facts = from_hwloc(tree, shared / "samples/hwloc" / name)
    places = Counter((gpu["model"], gpu["numa"], len(gpu["bridges"])) for gpu in facts["accelerators"])
    assert (places, facts["nvswitches"]) == HWLOC[name]


OS_RELEASES = """
alma_9 almalinux 9.6 redhat; amazon_2 amzn 2 redhat; amazon_2023 amzn 2023 redhat; arch arch TEMPLATE_VERSION_ID other
azurelinux_3 azurelinux 3.0 azurelinux; cbl-mariner_2 mariner 2.0 azurelinux; centos_7 centos 7 redhat
centos_stream_9 centos 9 redhat; coreos coreos 766.3.0 other; cos_97 cos 97 other; flatcar flatcar 4459.0.0 other
debian_12 debian 12 debian bookworm; debian_13 debian 13 debian trixie; opensuseleap_15 opensuse-leap 15.6 suse
photon_3 photon 3.0 other; redhat_8 rhel 8.10 redhat; redhat_9 rhel 9.6 redhat; redhat_10 rhel 10.0 redhat
rocky_8 rocky 8.9 redhat; rocky_9 rocky 9.3 redhat; rocky10 rocky 10.0 redhat; sles_15 sles 15.7 suse
ubuntu_2004 ubuntu 20.04 debian focal; ubuntu_2204 ubuntu 22.04 debian jammy; ubuntu_2404 ubuntu 24.04 debian noble
ubuntu2604 ubuntu 26.04 debian resolute
"""


def test_every_os_release(tree, shared):
    expected = {row[0]: row[1:] for row in map(str.split, re.split("[;\n]", OS_RELEASES.strip()))}
    found = {
        path.name: tree.write({"/etc/os-release": path.read_bytes()}).facts()["os"]
        for path in (shared / "samples/os-release").iterdir()
    }
    keys = ("id", "version", "family", "codename")
    assert {name: [system[key] for key in keys if system[key]] for name, system in found.items()} == expected
    assert {name for name, system in found.items() if system["immutable"]} == {"coreos", "cos_97", "flatcar"}
