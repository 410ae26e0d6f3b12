"""Real captures give the readings that their EXPECTED.md lists."""

import re
import tarfile

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._cabling.ibnetdiscover import read_listing
from ansible_collections.accel.fleet.plugins.module_utils._cabling.lldp import read_neighbours
from ansible_collections.accel.fleet.plugins.module_utils._cabling.survey import survey
from ansible_collections.accel.fleet.plugins.module_utils._diag.dcgm import read_dcgm
from ansible_collections.accel.fleet.plugins.module_utils._facts.gather import gather
from ansible_collections.accel.fleet.plugins.module_utils._facts.rails import rails_of
from ansible_collections.accel.fleet.plugins.module_utils._health import pcie
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of
from ansible_collections.accel.fleet.plugins.module_utils._health.nvidia import read_nvidia
from ansible_collections.accel.fleet.plugins.module_utils._health.optics import read_optics
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.plugin_utils._accept.bmc import read_bmc
from ansible_collections.accel.fleet.plugins.plugin_utils._base import redfish
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.results import perftest_gbps

from tests.lab.redfish import USERNAME, Chassis
from tests.unit.facts.conftest import Tree
from tests.unit.facts.test_captures import from_lspci
from tests.unit.health.helpers import check, facts, said


@pytest.fixture
def sample(shared):
    return lambda path: (shared / "samples" / path).read_text()


@pytest.fixture
def cabling(shared):
    return lambda path: survey(Host(str(shared / "samples")), {}, "here", f"/{path}", True)


def test_eight_switches_in_three_tiers(cabling):
    result = cabling("ibnetdiscover/hdr-8-switches.txt")
    assert (len(result["switches"]), len(result["links"]), len(result["trunks"]), result["damage"]) == (8, 10, 7, "")
    assert {each["link"] for each in result["links"] + result["trunks"]} == {"4xHDR"}
    assert {each["severity"] for each in result["findings"]} == {"note"}
    assert {re.search(r"\d\dib0", g["leaves"][0])[0]: [h[11:] for h in g["hosts"]] for g in result["groups"]} == {
        "01ib0": ["1003", "1019"],
        "02ib0": ["1037", "1053"],
        "03ib0": ["2003", "2019"],
        "11ib0": ["6003", "6019"],
        "12ib0": ["6037", "6053"],
    }
    above = {re.search(r"\d\dib0", t["names"][1])[0]: t["names"][0][-6:-3] for t in result["trunks"][2:]}
    assert above == {"01ib0": "L01", "02ib0": "L01", "03ib0": "L01", "11ib0": "L02", "12ib0": "L02"}


@pytest.mark.parametrize(
    "path", ["ibnetdiscover/example-bad.out", "ibnetdiscover/ports-unquoted-name.out", "lldp/empty.json"]
)
def test_no_link_is_unknown_and_not_sound(cabling, path):
    result = cabling(path)
    assert (result["status"], result["links"], result["groups"]) == ("unknown", [], [])
    assert status_of(result["findings"]) == "unknown"


EDR = [
    ("o0001", "HCA-1:1", "10", "ib-i1l1s01"),
    ("o0002", "HCA-1:1", "11", "ib-i1l1s01"),
    ("p0001", "HCA-1:1", "35", "ib-i4l1s01"),
]


@pytest.mark.parametrize(
    ("name", "cables", "trunks", "rates"),
    [
        ("ports-edr", EDR, [["ib-i1l1s01", "ib-i1l2s01"]], {"4xEDR"}),
        ("ports-hdr-stray-blanks", [("worker20", "mlx5_3:1", "79", "5FB0405-leaf-IB01")], [], {"4xHDR"}),
        ("ports-unquoted-name", [], [], set()),
    ],
)
def test_listings_of_ports(sample, cabling, name, cables, trunks, rates):
    found = read_listing(sample(f"ibnetdiscover/{name}.out"))
    assert [(c["host"], c["port"], c["switch_port"], c["switch_name"]) for c in found.cables] == cables
    assert [each["names"] for each in found.trunks] == trunks
    assert {each["link"] for each in found.cables + found.trunks} == rates
    assert cabling(f"ibnetdiscover/{name}.out")["status"] != "faulty"


def test_lldp(sample):
    cables = [each for name in ("clnet36", "bjg45") for each in read_neighbours(sample(f"lldp/{name}.json")).cables]
    assert [(c["port"], c["switch_name"], c["switch_port"], c["switch_mtu"], c["vlan"]) for c in cables] == [
        ("ens14f0np0", "CL-A052A", "Twenty-FiveGigE1/0/16", 9416, "2069"),
        ("eth0", "CL-RLF233", "FourHundredGigE1/0/98", 9216, "52"),
        ("ens11f0", "bj08-m1-a10-40-swl017", "25GE1/0/39", 9216, "1"),
    ]


@pytest.mark.parametrize(
    ("name", "others"),
    [("level1", []), ("level2-plugins-gated", ["untested"] * 2), ("level2-plugins-allowed", ["passed"] * 2)],
)
def test_dcgm_finds_a_wrong_setting_and_no_broken_hardware(sample, name, others):
    result = read_dcgm(said(sample(f"dcgm-diag/gb10-{name}.json"), 226), active=bool(others))
    (found,) = (each for each in result["findings"] if each["severity"] != "note")
    assert (result["status"], found["check"], found["device"]) == ("misconfigured", "diag-setting", "GPU 0")
    assert [test["status"] for test in result["tests"]] == ["misconfigured", *others]
    assert ("Host to GPU bandwidth: 58.88 GB/s" in result["tests"][-1]["info"]) == name.endswith("allowed")


def test_perftest_counts_in_mebibytes(sample):
    assert perftest_gbps(sample("perftest/ib_loopback_all_sizes.log")) == pytest.approx(195.0, abs=0.05)


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("mft-4.34.1-400g-dr4", "healthy", []),
        ("lanes-1x", "healthy", []),
        ("lanes-8x", "healthy", []),
        ("faults-active", "degraded", ["State: Down", "Rx LOS [per lane]: 1,1,1,1"]),
        ("status-error", "unknown", ["Failed to open device"]),
        ("na-fields", "unknown", ["bit errors are not known", "Temperature [C], Voltage [mV], Rx Power"]),
        ("missing-module-section", "healthy", ["Temperature"]),
    ],
)
def test_mlxlink(sample, name, status, words):
    reading, found = read_optics("mlx5_0:1", said(sample(f"mlxlink/{name}.json")))
    assert (status_of(found), len(found)) == (status, len(words))
    assert all(word in each["evidence"] for word, each in zip(words, found, strict=True))
    if name.startswith("mft"):
        assert list(reading.values()) == ["Active", "400G", "4x", 5e-10, 15e-255, "S00XXX000000"]


def test_one_reading_of_real_counters_shows_no_rise_and_names_the_full_ones(shared, tmp_path):
    with tarfile.open(shared / "samples/infiniband-sysfs/sys-class-infiniband-h100.0.tar.gz") as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (tmp_path / "sys/class").mkdir(parents=True)
    next((tmp_path / "unpacked").rglob("mlx5_0")).parent.rename(tmp_path / "sys/class/infiniband")
    result = check(tmp_path, facts(nics=0))
    kinds = [(each["state"], each["link_layer"], each["rate_gbps"], each["firmware"]) for each in result["ports"]]
    assert kinds == [("active", "infiniband", 400, "28.41.1000")] * 8 + [("active", "ethernet", 200, "32.38.3056")]
    counts = result["counters"]["counts"]
    assert {name for name, each in counts.items() if each["link_downed"]} == {"mlx5_1:1"}
    assert {(each["port_rcv_errors"], each["symbol_error"]) for each in counts.values()} == {(14, 0)}
    (note,) = result["findings"]
    assert (note["check"], note["severity"]) == ("counter-full", "note") and "mlx5_1:1 link_downed" in note["evidence"]


def test_the_downgraded_links_of_a_real_server_are_none_of_ours(shared, tmp_path):
    path = shared / "samples/lspci/lspci-vvv"
    from_lspci(Tree(tmp_path), path)
    for address, details in re.findall(r"(?m)^([0-9a-f:.]+) .*((?:\n\t.*)*)", path.read_text()):
        for line, kind in (("LnkCap", "max"), ("LnkSta", "current")):
            if link := re.search(rf"{line}:.*Speed ([\d.]+)GT/s.*Width x(\d+)", details):
                folder = tmp_path / "sys/bus/pci/devices" / (address if address.count(":") == 2 else f"0000:{address}")
                (folder / f"{kind}_link_speed").write_text(f"{link[1]} GT/s PCIe\n")
                (folder / f"{kind}_link_width").write_text(f"{link[2]}\n")
    host = Host(str(tmp_path))
    found = gather(host)
    rails = [nic for nic in found["nics"] if nic["address"] in {rail["address"] for rail in rails_of(found)}]
    assert (len(rails), pcie.link_findings(host, found["accelerators"], rails, [])) == (8, [])
    (tmp_path / "sys/bus/pci/devices/0000:16:00.0/current_link_width").write_text("8\n")
    assert [each["device"] for each in pcie.link_findings(host, found["accelerators"], rails, [])] == ["0000:19:00.0"]


def test_no_real_gpu_has_a_narrow_link_and_its_seat_is_not_its_index(shared, sample, tmp_path):
    for path in (shared / "samples/nvidia-smi-xml").iterdir():
        assert pcie.link_findings(Host(str(tmp_path)), [], [], read_nvidia(said(path.read_text())).devices) == []
    first = [
        read_nvidia(said(sample(f"nvidia-smi-xml/{name}.xml"))).devices[0]
        for name in ("qx-h100", "qx-gb200", "a100-sxm4-v12")
    ]
    assert [each["seat"] for each in first] == ["module 7", "slot 14, module 2", "module 4"]
    assert (first[2]["serial"], first[2]["uuid"][:12]) == ("1650522003820", "GPU-513536b6")


def test_dmtfs_rack_server(shared, tmp_path):
    chassis = Chassis(tmp_path, mockup=shared / "upstream/redfish/2025.4/mockups/public-rackmount1")
    with redfish.RedfishService(
        redfish.Access(chassis.url, USERNAME, chassis.password, str(chassis.ca_file)), 5
    ) as bmc:
        found = read_bmc(bmc, None, None)
    chassis.close()
    assert (found["system"], found["power"], found["health"]) == ("437XR1138R2", "On", "Warning")
    assert "CPU1 Temp" in found["conditions"][0]
    assert found["reset"]["target"] == "/redfish/v1/Systems/437XR1138R2/Actions/ComputerSystem.Reset"
    assert len(found["reset"]["types"]) == 8 and "PowerCycle" not in found["reset"]["types"]
    assert (len(found["bios"]), list(found["pending"])) == (
        10,
        ["AdminPhone", "EmbeddedSata", "NicBoot2", "ProcTurboMode"],
    )
    assert (found["refused"], found["resets_bios"]) == (["ProcTurboMode"], True)
    assert sorted(found["firmware"].values()) == ["1.45.455b66-rev4", "2.50", "P79 v1.45"]
    assert (found["bios_version"], found["bmc_version"]) == ("P79 v1.45 (12/06/2017)", "1.45.455b66-rev4")
    assert {method for method, path, *_ in chassis.exchanges if "Sessions" not in path} == {"GET"}
