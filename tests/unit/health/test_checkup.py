import json
import signal
import subprocess

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._health.checkup import Checkup
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import accept, status_of
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output
from ansible_collections.accel.fleet.plugins.plugin_utils._config import health as inputs
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.knowledge import knowledge
from ansible_collections.accel.fleet.plugins.plugin_utils._monitoring import drift

from tests.unit.health.helpers import check, facts, faults, links, port, put, said, smi, xid

FIRST = "0000:18:00.0"
HUNG = Output(None, "", "nvidia-smi gave no answer in 5 s")


def test_a_sound_machine_has_no_finding(tmp_path):
    result = check(tmp_path)
    assert (result["findings"], result["counts"]) == ([], {"expected": 8, "bus": 8, "driver": 8})


def test_a_host_without_accelerators_is_asked_nothing(tmp_path):
    result = check(tmp_path, facts(gpus=0, nics=0, nvswitches=0))
    assert (result["status"], result["asked"]) == ("healthy", [])


@pytest.mark.parametrize(
    ("fields", "status", "word"),
    [
        ({"failure": "Yes"}, "failed", "replace"),
        ({"pending": "Yes"}, "degraded", "reset"),
        ({"ever": 3}, "healthy", "None"),
    ],
)
def test_remap_failure_means_replace_pending_means_reset_and_history_is_a_note(tmp_path, fields, status, word):
    result = check(tmp_path, xml=smi(8, **fields))
    (found,) = result["findings"]
    assert (result["status"], found["device"]) == (status, FIRST)
    assert word in found["action"]


@pytest.mark.parametrize(
    ("xml", "status"),
    [
        (smi(8, recent="Unknown Error"), "unknown"),
        (smi(8, fabric="Unknown Error"), "unknown"),
        (smi(8, pending="Perhaps"), "unknown"),
        (said(smi(8), rc=255), "unknown"),
        (said("Unable to determine the device handle for GPU0000:18:00.0: Unknown Error", rc=255), "failed"),
        (smi(8, recent="N/A", pending="Not Supported", fabric="N/A"), "healthy"),
        (smi(8, recovery="Reset"), "failed"),
        (smi(8, recent="GPU requires reset"), "failed"),
    ],
    ids=range(8),
)
def test_query_errors_are_never_healthy_and_a_recovery_action_fails(tmp_path, xml, status):
    assert check(tmp_path, xml=xml)["status"] == status


def test_the_kernel_log_comes_first_and_a_hang_is_a_finding(tmp_path):
    result = check(tmp_path, log=xid(119), xml=HUNG)
    assert result["asked"] == ["dmesg", "nvidia-smi -q -x"]
    assert faults(result["findings"]) == {("xid-119", FIRST), ("query", "")}
    assert result["counts"]["driver"] is None


def test_the_deadline_holds_when_the_child_cannot_be_killed(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\nexec sleep 600\n")
    program.chmod(0o755)
    children, start = [], subprocess.Popen
    monkeypatch.setattr("subprocess.Popen", lambda *a, **k: children.append(start(*a, **k)) or children[-1])
    monkeypatch.setattr("os.killpg", lambda *_: None)
    options = {"nvidia_smi": str(program), "timeout": 0.05, "expect": {}, "knowledge": knowledge()}
    try:
        (found,) = Checkup(Host(str(tmp_path)), facts(), options).run()["findings"]
        assert (found["severity"], found["summary"]) == ("unknown", "nvidia-smi -q -x hangs")
        assert children[0].poll() is None
    finally:
        children[0].send_signal(signal.SIGKILL)
        children[0].wait()


def test_expected_bus_and_driver_counts_are_compared(tmp_path):
    assert faults(check(tmp_path, facts(gpus=7))["findings"]) == {("count-bus", "")}
    assert faults(check(tmp_path, xml=smi(7))["findings"]) == {("count-driver", "0000:88:00.0")}
    assert check(tmp_path, facts(gpus=0))["status"] == "failed"
    assert check(tmp_path, facts(gpus=2, nvswitches=0), {"accelerators": 4})["status"] == "failed"
    assert check(tmp_path, facts(gpus=4, bare_metal=False))["status"] == "healthy"


@pytest.mark.parametrize(
    ("log", "status"),
    [
        (xid(79), "failed"),
        ("NVRM: GPU 0000:18:00.0: GPU has fallen off the bus.", "failed"),
        (xid(13) + xid(31) + xid(43) + xid(45), "healthy"),
        (xid(999), "degraded"),
        (xid(145, "RLW_SRC_TRACK Nonfatal XC0 i0 Link 04"), "degraded"),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up", "failed"),
        ("NVRM: Xid (PCI:0000:18", "unknown"),
        (Output(1, "", "dmesg: read kernel buffer failed: Operation not permitted"), "unknown"),
    ],
    ids=range(8),
)
def test_hardware_xids_fail_a_node_and_application_xids_do_not(tmp_path, log, status):
    assert check(tmp_path, log=log)["status"] == status


def test_link_expectations_belong_to_the_machine_type(tmp_path):
    cards = facts(gpus=2, nvswitches=0)
    assert check(tmp_path, cards, xml=smi(2, name="NVIDIA H100 PCIe"), nvlink=links(12, 0))["findings"] == []
    assert faults(check(tmp_path, cards, nvlink=links(12, 18))["findings"]) == {("nvlink", FIRST)}
    assert len(check(tmp_path, nvlink=links(*[17] * 8))["findings"]) == 8
    assert check(tmp_path, expect={"nvlinks": 17}, nvlink=links(*[17] * 8))["findings"] == []
    assert check(tmp_path, xml=smi(8, mig="Enabled"), nvlink=links(0, *[18] * 7))["findings"] == []


def test_unused_ports_and_slower_storage_cards_pass(tmp_path):
    put(tmp_path, port("mlx5_0") | port("mlx5_1", "1: DOWN", "2: Polling") | port("mlx5_2", rate=200, card="storage"))
    assert check(tmp_path)["status"] == "healthy"
    assert check(tmp_path, expect={"rdma_ports": 2, "rdma_rate_gbps": 400})["status"] == "degraded"


@pytest.mark.parametrize(
    ("odd", "name"),
    [
        ({"rate": 200}, "rdma-rate"),
        ({"state": "1: DOWN"}, "rdma-down"),
        ({"state": "2: INIT"}, "rdma-down"),
        ({"state": ""}, "query"),
    ],
)
def test_a_port_is_held_to_its_like(tmp_path, odd, name):
    put(tmp_path, port("mlx5_0") | port("mlx5_1", **odd) | port("mlx5_2"))
    assert faults(check(tmp_path)["findings"]) == {(name, "mlx5_1:1")}


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"recent": 2}, "ecc"),
        ({"hot": "Active"}, "throttling"),
        ({"fabric": "In Progress"}, "fabric"),
        ({"mode": "VGPU", "licence": "Unlicensed (Restricted)"}, "licence"),
        ({"mode": "VGPU"}, "query"),
        ({"recent": "GPU is lost"}, "lost"),
    ],
)
def test_each_fault_has_evidence_and_an_action(tmp_path, fields, name):
    (found,) = check(tmp_path, xml=smi(8, **fields))["findings"]
    assert (found["check"], found["device"]) == (name, FIRST)
    assert all(found.values())


def test_version_skew(tmp_path):
    put(tmp_path, {"/sys/module/nvidia/version": "570.172.08"})
    (found,) = check(tmp_path, more={"modinfo": "580.178.04\n"})["findings"]
    assert found["evidence"] == "nvidia: 570.172.08 loaded, 580.178.04 on disk"
    assert check(tmp_path, more={"modinfo": said("", rc=1)})["findings"] == []
    mismatch = said("Failed to initialize NVML: Driver/library version mismatch", rc=18)
    assert check(tmp_path, xml=mismatch)["findings"][0]["check"] == "version-skew"


def test_acs_is_a_fault_only_where_it_must_be_off(tmp_path):
    machine = facts(acs={"state": "on", "bridges": ["0000:17:00.0"]})
    assert [each["severity"] for each in check(tmp_path, machine)["findings"]] == ["note"]
    assert check(tmp_path, machine, {"acs": False})["status"] == "degraded"
    assert check(tmp_path, machine | {"bare_metal": False})["findings"] == []


def test_logs_of_fabric_manager_and_links(tmp_path):
    line = "[Mar 02 2026 10:00:00] [ERROR] detected NVSwitch fatal error 20034 on NVSwitch pci bus id 0000:05:00.0"
    put(tmp_path, {"/var/log/fabricmanager.log": line, "/sys/class/net/ib0/mtu": 4092})
    journal = {"journalctl": "ib0: Lost carrier\n" * 3 + "ib1: Lost carrier\n"}
    assert faults(check(tmp_path, more=journal)["findings"]) == {("nvswitch", "0000:05:00.0"), ("link-flap", "ib0")}
    put(tmp_path, {"/proc/stat": "btime 1800000000"})
    assert check(tmp_path)["findings"] == []


@pytest.mark.parametrize(
    ("card", "answer", "status"),
    [
        ("Operational", f"0, {FIRST}, HL-325L, 31 C", "healthy"),
        ("Malfunction", f"0, {FIRST}, HL-325L, 31 C", "failed"),
        ("In reset", f"0, {FIRST}, HL-325L, 31 C", "unknown"),
        ("Operational", f"0, {FIRST}, N/A, N/A", "unknown"),
        ("Operational", HUNG, "unknown"),
    ],
)
def test_gaudi(tmp_path, card, answer, status):
    put(tmp_path, {"/sys/class/accel/accel0/device/status": card, "/sys/class/accel/accel_controlD0/dev": "1:1"})
    machine = facts(gpus=1, nvswitches=0, vendor="intel", model="gaudi3", driver="habanalabs")
    assert check(tmp_path, machine, more={"hl-smi": answer})["status"] == status


@pytest.mark.parametrize(
    ("files", "heat", "status"),
    [
        ({"umc_err_count": "ue: 0\nce: 9", "gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R"}, "41.0", "healthy"),
        ({"umc_err_count": "ue: 2\nce: 0"}, "41.0", "failed"),
        ({"gpu_vram_bad_pages": "0x00000001 : 0x00001000 : P"}, "41.0", "degraded"),
        ({"gpu_vram_bad_pages": "0x00000001 : 0x00001000 : F"}, "41.0", "failed"),
        ({"umc_err_count": "Query currently inaccessible"}, "41.0", "unknown"),
        ({}, "N/A", "unknown"),
    ],
)
def test_amd(tmp_path, files, heat, status):
    put(tmp_path, {f"/sys/bus/pci/devices/{FIRST}/ras/{name}": text for name, text in files.items()})
    answer = json.dumps({"card0": {"PCI Bus": FIRST, "Temperature (Sensor junction) (C)": heat}})
    machine = facts(gpus=1, nvswitches=0, vendor="amd", model="mi300x", driver="amdgpu")
    assert check(tmp_path, machine, more={"rocm-smi": answer})["status"] == status


def test_ignoring_a_check_keeps_its_note_and_never_hides_unknown(tmp_path):
    ignored = inputs.ignored_checks("Xid109, remap_pending")
    found = accept(check(tmp_path, log=xid(109), xml=smi(8, pending="Yes"))["findings"], ignored)
    assert [each["severity"] for each in found] == ["note", "note"]
    assert status_of(accept(check(tmp_path, xml=HUNG)["findings"], ["query"])) == "unknown"


def test_expectations_as_people_type_them():
    typed = {"Accelerators": " 8", "rdma-rate-gbps": 400.0, "acs": "off", "nvlinks": ""}
    assert inputs.expectations(typed) == {"accelerators": 8, "rdma_rate_gbps": 400, "acs": False}
    for bad, word in [({"rdma_port": 8}, "rdma_ports"), ({"accelerators": True}, "whole number"), ([8], "be a map")]:
        with pytest.raises(FleetError, match=word):
            inputs.expectations(bad)


def test_drifted_tuning_degrades_and_other_changes_are_only_pending():
    def planned(component):
        step = {"component": component, "name": "vm.swappiness", "change": "60 to 1"}
        return drift.judge({"plan": [step], "pending": [], "problems": [], "versions": {}})

    assert status_of(planned("tuning")["findings"]) == "degraded"
    assert (planned("driver")["findings"], len(planned("driver")["pending"])) == ([], 1)
    unverified = {"plan": [], "pending": [], "problems": ["nvidia-fabricmanager is not running"], "versions": {}}
    assert [len(drift.judge(unverified, explained)["findings"]) for explained in (False, True)] == [1, 0]
    assert status_of(drift.judge({"failed": True, "msg": "No repository answers."})["findings"]) == "unknown"
