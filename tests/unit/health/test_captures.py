"""Real machines' output gives the verdicts that the captures' EXPECTED.md lists."""

import json
import re

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._health import logs
from ansible_collections.accel.fleet.plugins.module_utils._health.amd import read_rocm_smi
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of
from ansible_collections.accel.fleet.plugins.module_utils._health.nvidia import read_nvidia
from ansible_collections.accel.fleet.plugins.module_utils._health.nvlink import nvlink_findings
from ansible_collections.accel.fleet.plugins.module_utils._health.rdma import port_findings, read_ports
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.knowledge import knowledge
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.nodes import observe
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.results import is_simulated, parse

from tests.unit.health.helpers import faults, port, put, said, smi


@pytest.fixture
def sample(shared):
    return lambda path: (shared / "samples" / path).read_text()


def test_no_sound_gpu_is_flagged(shared):
    paths = [path for path in (shared / "samples/nvidia-smi-xml").iterdir() if not path.name.startswith("mock-")]
    assert len(paths) == 10
    for path in paths:
        readings = read_nvidia(said(path.read_text()))
        assert (path.name, readings.findings) == (path.name, [])
        assert readings.count >= len(readings.devices) >= 1


@pytest.mark.parametrize(
    ("name", "checks"),
    [
        ("ecc-injected", [{"remap-failure", "ecc"}]),
        ("fabric-degraded", [{"fabric"}]),
        ("lost", [{"lost"}, {"remap-failure", "ecc"}]),
    ],
)
def test_injected_faults_name_their_gpu(sample, name, checks):
    findings = read_nvidia(said(sample(f"nvidia-smi-xml/mock-gb200-{name}.xml"))).findings
    by_device = {device: {c for c, d in faults(findings) if d == device} for _, device in faults(findings)}
    assert sorted(by_device.values(), key=len) == checks
    assert set(by_device) <= {"0000:0a:00.0", "0000:0b:00.0"}
    assert status_of(findings) == "failed"


@pytest.mark.parametrize("name", ["q.out", "query.535.183.01.out.0.invalid"])
def test_text_in_place_of_xml_is_unknown(sample, name):
    assert status_of(read_nvidia(said(sample(f"nvidia-smi-text/nvidia-smi-{name}"))).findings) == "unknown"


def test_corrupt_inforom(sample):
    warning = sample("nvidia-smi-text/nvidia-smi-inforom.out").strip().splitlines()[-1]
    assert faults(read_nvidia(said(smi() + warning, rc=14)).findings) == {("inforom", "0008:00:00.0")}


def test_licensed_guest(sample):
    status = re.search(r"License Status +: (.*)", sample("nvidia-smi-text/g6f-vgpu-license-status.txt"))[1]
    assert read_nvidia(said(smi(mode="VGPU", licence=status))).findings == []


def test_nvlinks(sample):
    devices = [{"address": str(index)} for index in range(8)]
    assert nvlink_findings(said(sample("nvidia-smi-text/nvidia-smi.nvlink.status.a100")), devices, 12) == []
    bad = nvlink_findings(said(sample("nvidia-smi-text/nvlink.bad.out")), devices[:7], None)
    assert faults(bad) == {("nvlink", gpu) for gpu in "3456"}


def test_logs(sample):
    found = logs.kernel_findings(sample("kernel-logs/dmesg.0.log"), knowledge()["xids"])
    xids = [(each["summary"].split(":")[0], each["severity"]) for each in found if each["device"] == "0000:19:00.0"]
    assert xids == [("Xid 48 once", "failed"), ("Xid 63 once", "note"), ("Xid 94 9 times", "note")]
    assert faults(logs.kernel_findings(sample("kernel-logs/kmsg.2.peermem.log"), {})) == {("peermem", "")}
    assert faults(logs.flap_findings(sample("kernel-logs/ib-link-flap-syslog"))) == {("link-flap", "ib6")}
    manager = sample("kernel-logs/fabricmanager.log")
    assert faults(logs.fabric_manager_findings(manager, booted=0)) == {("nvswitch", "0000:86:00.0")}
    assert logs.fabric_manager_findings(manager, booted=1_750_000_000) == []


def sysfs_of(ibstat, root):
    """ibstat only prints sysfs, which is what the check reads. A device that it could not read has no attributes."""
    for block in re.split(r"^CA '", ibstat, flags=re.MULTILINE)[1:]:
        field = dict(re.findall(r"^\s+([\w ]+): (.*)", block, re.MULTILINE))
        values = (field[key] for key in ("State", "Physical state", "Rate", "Link layer", "CA type"))
        put(root, port(block.split("'")[0], *values))
    for device in re.findall(r"stat of IB device '(\w+)' failed", ibstat):
        (root / "sys/class/infiniband" / device).mkdir()
    return read_ports(Host(str(root)))


@pytest.mark.parametrize(
    ("name", "up", "expect", "found"),
    [
        ("47.0.a100.all.active.0", 9, {}, set()),
        ("47.0.h100.all.active.0", 12, {}, set()),
        ("47.0.h100.some.down.0", 9, {}, set()),
        ("47.0.h100.some.down.0", 9, {"rdma_ports": 12}, {("rdma-ports", "")}),
        ("47.0.h100.some.down.with.polling.1", 10, {}, {("rdma-down", "mlx5_11:1")}),
        ("39.0.a100.failed.ibpanic.exit-255.0", 8, {}, {("query", "mlx5_8:1")}),
    ],
)
def test_ports(sample, tmp_path, name, up, expect, found):
    ports = sysfs_of(sample(f"infiniband/ibstat.{name}"), tmp_path)
    assert sum(each["state"] == "active" for each in ports) == up
    assert faults(port_findings(ports, expect)) == found


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("mi100_rocm571", 6),
        ("mi100_rocm602", 4),
        ("rx6700xt_rocm430", 1),
        ("rx6700xt_rocm612", 1),
        ("vega-20-WKS-GL-XE", 1),
    ],
)
def test_rocm_smi(sample, name, count):
    readings = read_rocm_smi(said(sample(f"rocm-smi/{name}.json")))
    assert (readings.findings, readings.count) == ([], count)
    assert all(re.fullmatch(r"0000:[0-9a-f]{2}:00\.0", each["address"]) for each in readings.devices)


@pytest.mark.parametrize("name", ["allreduce", "allgather", "reducescatter"])
def test_nccl_tests(sample, name):
    text = sample(f"nccl-tests/nccl_{name}.log")
    last_row = text[: text.index("# Out of bounds")].splitlines()[-1].split()
    result = parse(text)
    assert result.curve[-1] == (int(last_row[0]), float(last_row[-6]))
    assert result.busbw > 200
    assert not is_simulated(text)


def test_hccl_demo(sample):
    assert parse(sample("gaudi/hl-smi-and-hccl-gaudi2.md")).curve == [(33554432, 258.209121)]


@pytest.mark.parametrize(
    ("name", "verdict"), [("eks-8", (8, "healthy")), ("gke-4", (4, "healthy")), ("gke-2025-4", (0, "degraded"))]
)
def test_node_lists(sample, name, verdict):
    nodes = [observe(each) for each in json.loads(sample(f"k8s-nodes/{name}-nodes.json"))["items"]]
    assert {(each["allocatable"], status_of(each["findings"])) for each in nodes} == {verdict}
