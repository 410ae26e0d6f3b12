"""Faults that a first look misses, and sound machines that look faulty."""

import json
from collections import Counter

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _last_survey
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._facts.gather import gather
from ansible_collections.accel.fleet.plugins.module_utils._health import logs
from ansible_collections.accel.fleet.plugins.module_utils._health.amd import read_rocm_smi
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import status_of
from ansible_collections.accel.fleet.plugins.module_utils._health.optics import read_optics
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.knowledge import knowledge
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.nodes import observe, observe_all

from tests.lab import machines
from tests.lab.guest.files import link
from tests.lab.guest.trees import build_root
from tests.unit.accept.outputs import mlxlink
from tests.unit.health.helpers import check, facts, faults, node, port, put, said, smi, xid

PCI = "/sys/bus/pci/devices"
CARDS = {"gpus": 4, "nics": 0, "nvswitches": 0}


@pytest.mark.parametrize(
    "machine",
    [
        facts(gpus=7, model="b200", nvswitches=0, nvlink_management_nics=4),
        facts(gpus=7, bare_metal=False, instance_type="p5.48xlarge"),
    ],
    ids=["board", "instance type"],
)
def test_seven_of_eight_gpus_fail(tmp_path, machine):
    assert faults(check(tmp_path, machine)["findings"]) == {("count-bus", "")}


def named(count):
    return smi(count).replace(
        "<mig_mode>", "<serial>165</serial><uuid>GPU-1</uuid><gpu_module_id>7</gpu_module_id><mig_mode>"
    )


def test_a_gpu_that_the_last_check_saw_is_missed_by_its_serial_until_it_is_given_up(tmp_path):
    fewer = facts(**CARDS | {"gpus": 3})
    check(tmp_path, facts(**CARDS), xml=named(4), remember=True)
    for _ in range(2):
        (found,) = check(tmp_path, fewer, remember=True)["findings"]
        assert "Missing: 0000:48:00.0, uuid GPU-1, serial 165, seat module 7" in found["evidence"]
    assert check(tmp_path, fewer | {"system_uuid": "a clone"})["findings"] == []
    assert check(tmp_path, fewer | {"bare_metal": False, "boot_id": "resized"})["findings"] == []
    check(tmp_path, fewer, expect={"accelerators": 3}, remember=True)
    assert check(tmp_path, fewer)["findings"] == []


def test_a_nic_that_the_last_check_saw_is_missed_until_it_is_given_up(tmp_path):
    machine = facts()
    fewer = machine | {"nics": machine["nics"][:-1]}
    check(tmp_path, machine, remember=True)
    for _ in range(2):
        (found,) = check(tmp_path, fewer, remember=True)["findings"]
        assert (found["check"], found["evidence"][-12:]) == ("count-nics", machine["nics"][-1]["address"])
    check(tmp_path, fewer, expect={"rdma_ports": 0}, remember=True)
    assert check(tmp_path, fewer)["findings"] == []


@pytest.mark.parametrize(("text", "status"), [("x9z", "unknown"), ("N/A (no PMA)", "healthy")])
def test_a_garbled_counter_is_unknown(tmp_path, text, status):
    put(tmp_path, {**port("mlx5_0"), "/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed": text})
    assert status_of(check(tmp_path)["findings"]) == status


@pytest.mark.parametrize("since", [{"foo": 1}, {"boot_id": "b", "time": "1", "counts": {}}, {"time": 1, "counts": []}])
def test_a_reading_that_is_none_is_refused(tmp_path, since):
    with pytest.raises(FleetError, match="since must be"):
        check(tmp_path, since=since)


def test_facts_keep_an_identity_while_its_gpu_does_not_answer(tmp_path):
    host = Host(str(build_root(tmp_path, machines.machine("a", type="pcie-h100"))))
    for answer in (named(1), Output(None, "", "no answer")):
        check(tmp_path, gather(host), xml=answer, more={"nvidia-smi": ""}, remember=True)
        (gpu,) = gather(host)["accelerators"]
        assert (gpu["uuid"], gpu["serial"], gpu["seat"]) == ("GPU-1", "165", "module 7")


@pytest.mark.parametrize(
    "text", ["", "[1]", '{"format": 1, "machine": "uuid-gpu", "counters": {"a": 1}}', '{"format": 2}']
)
def test_a_damaged_memory_is_passed_over_and_a_newer_one_kept(tmp_path, text):
    put(tmp_path, {_last_survey.PATH: text})
    assert check(tmp_path, remember=True)["findings"] == []
    assert json.loads((tmp_path / _last_survey.PATH[1:]).read_text())["format"] == (2 if "2" in text else 1)


def widths(root, machine, now, slot=16):
    for gpu, width in zip(machine["accelerators"], now, strict=True):
        put(root, {f"{PCI}/{gpu['address']}/{name}_link_width": n for name, n in (("current", width), ("max", 16))})
        put(
            root,
            {
                f"{PCI}/{gpu['address']}/current_link_speed": "2.5 GT/s PCIe",
                f"{PCI}/{gpu['address']}/max_link_speed": "32.0 GT/s PCIe",
            },
        )
        put(root, {f"{PCI}/{gpu['bridges'][-1]}/max_link_width": width if slot == "fits" else slot})
    return {device for _, device in faults(check(root, machine)["findings"])}


@pytest.mark.parametrize(
    ("now", "slot", "narrow"),
    [
        ([16, 4, 16, 16], 16, 1),
        ([8] * 4, 16, 0),
        ([16, 8, 16, 16], "fits", 0),
        ([4] * 4, 16, 4),
        ([16, 255, 0, 16], 16, 0),
        ([8], 16, 1),
    ],
)
def test_a_link_is_narrow_against_its_slot_and_its_like_and_never_slow_on_an_idle_gpu(tmp_path, now, slot, narrow):
    assert len(widths(tmp_path, facts(**CARDS | {"gpus": len(now)}), now, slot)) == narrow


def test_a_guest_learns_of_a_narrow_link_from_nvidia_smi(tmp_path):
    tags = "<pci><pci_gpu_link_info><link_widths><max_link_width>16x</max_link_width><current_link_width>16x"
    xml = smi(4).replace("<mig_mode>", f"{tags}</current_link_width></link_widths></pci_gpu_link_info></pci><mig_mode>")
    result = check(tmp_path, facts(**CARDS), xml=xml.replace("<current_link_width>16x", "<current_link_width>4x", 1))
    assert faults(result["findings"]) == {("pcie-width", "0000:18:00.0")}


@pytest.mark.parametrize(
    ("file", "before", "after", "seconds", "boot", "rises"),
    [
        ("counters/link_downed", 3, 4, 10, "same", True),
        ("counters/link_downed", 3, 3, 10, "same", False),
        ("counters/link_downed", 3, 4, 10, "new", False),
        ("counters/link_downed", 9, 0, 10, "same", False),
        ("counters/link_downed", 9, 2, 10, "same", True),
        ("counters/symbol_error", 0, 100, 5, "same", False),
        ("counters/symbol_error", 0, 500, 5, "same", True),
        ("counters/symbol_error", 0, 500, 86400, "same", False),
        ("counters/symbol_error", 65500, 65535, 5, "same", True),
        ("hw_counters/rnr_nak_retry_err", 0, 1, 5, "same", True),
    ],
)
def test_a_port_counter_is_judged_by_its_rise(tmp_path, file, before, after, seconds, boot, rises):
    path = f"/sys/class/infiniband/mlx5_0/ports/1/{file}"
    put(tmp_path, {**port("mlx5_0"), path: before})
    first = check(tmp_path, facts(boot_id="same"))
    put(tmp_path, {path: after})
    since = first["counters"] | {"time": first["counters"]["time"] - seconds}
    assert faults(first["findings"]) == set()
    assert faults(check(tmp_path, facts(boot_id=boot), since=since)["findings"]) == (
        {("port-errors", "mlx5_0:1")} if rises else set()
    )


@pytest.mark.parametrize(
    ("file", "row", "rises"),
    [
        ("correctable", "BadTLP 500", True),
        ("correctable", "NonFatalErr 500", False),
        ("nonfatal", "UnsupReq 9", False),
        ("fatal", "MalfTLP 1", True),
    ],
)
def test_pcie_errors_on_a_gpus_path_count_since_the_last_check(tmp_path, file, row, rises):
    path = f"{PCI}/0000:26:00.0/aer_dev_{file}"
    put(tmp_path, {path: f"{row.split()[0]} 0"})
    check(tmp_path, remember=True)
    put(tmp_path, {path: f"{row}\nTOTAL_ERR_COR {row.split()[1]}"})
    assert faults(check(tmp_path)["findings"]) == ({("pcie-errors", "0000:28:00.0")} if rises else set())


@pytest.mark.parametrize("name", ["GPU0000:BA:00.0", "GPU 0000:BA:00.0", "GPU3: 0000:BA:00.0"])
def test_a_gpu_without_a_handle_has_failed(tmp_path, name):
    result = check(tmp_path, xml=said(f"Unable to determine the device handle for {name}: Unknown Error\n", 255))
    assert result["status"] == "failed" and ("lost", "0000:ba:00.0") in faults(result["findings"])


@pytest.mark.parametrize("dead", [False, True])
def test_idle_virtual_functions_are_no_cables_and_hide_none(tmp_path, dead):
    for number in range(40):
        down = number >= 8 or (dead and number == 3)
        put(tmp_path, port(f"mlx5_{number}", *(("1: DOWN", "2: Polling") if down else ())))
        if number >= 8:
            link(tmp_path / f"sys/class/infiniband/mlx5_{number}/device/physfn", tmp_path)
    assert faults(check(tmp_path, expect={"rdma_ports": 8})["findings"]) == ({("rdma-ports", "")} if dead else set())
    assert faults(check(tmp_path)["findings"]) == ({("rdma-down", "mlx5_3:1")} if dead else set())


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("amdgpu 0000:c3:00.0: amdgpu: 2 uncorrectable hardware errors detected in umc block", "failed"),
        (
            "amdgpu 0000:c3:00.0: {1}socket: 0, die: 0, 1 new uncorrectable hardware errors detected in gfx block",
            "failed",
        ),
        ("amdgpu 0000:c3:00.0: amdgpu: uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!", "failed"),
        ("habanalabs 0000:c3:00.0: Failed to reset! Device is NOT usable", "failed"),
        ("amdgpu 0000:c3:00.0: amdgpu: 0 uncorrectable hardware errors detected in total in umc block", "healthy"),
        ("amdgpu 0000:c3:00.0: amdgpu: 10 correctable hardware errors detected in umc block", "healthy"),
        (xid(78), "degraded"),
        (xid(151), "failed"),
        (xid(159), "degraded"),
    ],
)
def test_each_vendors_log_is_read(line, status):
    found = logs.kernel_findings(line, knowledge()["xids"])
    assert status_of(found) == status
    assert all(each["device"] and "does not know" not in each["summary"] for each in found)


@pytest.mark.parametrize(
    ("machine", "files", "missing"),
    [
        (facts(), {}, True),
        (facts(), {"/proc/9/comm": "nv-fabricmanage"}, False),
        (facts(**CARDS), {"/etc/systemd/system/multi-user.target.wants/nvidia-fabricmanager.service": ""}, False),
        (facts(**CARDS), {"/etc/systemd/system/multi-user.target.wants/nvidia-dcgm.service": ""}, True),
        (facts(vendor="amd", model="mi300x", driver="amdgpu", **CARDS), {}, True),
        (facts(vendor="amd", model="mi300x", driver="amdgpu", **CARDS), {"/dev/kfd": ""}, False),
        (
            facts(vendor="intel", model="gaudi3", driver="habanalabs", **CARDS),
            {"/sys/module/habanalabs/version": "1"},
            True,
        ),
    ],
)
def test_what_must_run_beside_the_driver(tmp_path, machine, files, missing):
    put(tmp_path, {"/proc/1/comm": "systemd", **files})
    assert (("daemon", "") in faults(check(tmp_path, machine)["findings"])) == missing


@pytest.mark.parametrize("bus", ["N/A", "0000:{:02x}:00.1"])
def test_partitions_of_an_mi300x_are_not_more_gpus(bus):
    cards = {}
    for number in range(8):
        cards[f"card{2 * number}"] = {
            "PCI Bus": f"0000:{number:02x}:00.0",
            "Device ID": "0x74a1",
            "Temperature (C)": "40.0",
        }
        cards[f"card{2 * number + 1}"] = {"PCI Bus": bus.format(number), "Device ID": "N/A", "Temperature (C)": "N/A"}
    readings = read_rocm_smi(said(json.dumps(cards)))
    assert (readings.count, readings.findings) == (8, [])


@pytest.mark.parametrize(
    ("changes", "checks"),
    [
        ({}, []),
        ({"Effective Physical BER": "9E-9"}, []),
        ({"Effective Physical BER": "1E-8"}, ["bit-errors"]),
        ({"Recommendation": "Bad signal integrity"}, []),
        ({"Recommendation": "Bad signal integrity", "Raw Physical BER": "2E-6"}, ["bit-errors"]),
        ({"Rx Power Current [dBm]": "3.5,-40 [-9.9..6.9]"}, ["optics"]),
        ({"Rx Power Current [dBm]": "N/A", "Cable Type": "Passive copper cable"}, []),
    ],
)
def test_bit_errors_and_optics(changes, checks):
    assert [each["check"] for each in read_optics("a", said(mlxlink(**changes)))[1]] == checks


def test_only_a_rail_on_bare_metal_is_asked_for_its_optics(tmp_path):
    put(tmp_path, port("mlx5_0") | port("mlx5_1"))
    rail = {"device": "mlx5_0", "port": 1, "rail": 0, "vendor": "mellanox", "link_layer": "infiniband", "address": "a"}
    answers = {"mlxlink -d mlx5_0": mlxlink(**{"Effective Physical BER": "1E-5"})}
    assert faults(check(tmp_path, facts(rdma_links=[rail]), more=answers)["findings"]) == {("bit-errors", "mlx5_0:1")}
    assert faults(check(tmp_path, facts(rdma_links=[rail], bare_metal=False), more=answers)["findings"]) == set()


@pytest.mark.parametrize(
    ("published", "status"),
    [({"gpu": 8}, "healthy"), ({"gpu": 7}, "failed"), ({"mig": 56}, "healthy"), (None, "degraded")],
)
def test_a_node_under_dra_is_judged_by_its_slices(published, status):
    assert status_of(observe(node(allocatable=0, capacity=0), Counter(published))["findings"]) == status


@pytest.mark.parametrize(("count", "status"), [("8", "healthy"), ("7", "failed")])
def test_a_kubevirt_node_is_judged_by_its_own_resource(count, status):
    raw = node(
        allocatable=0,
        capacity=0,
        labels={"nvidia.com/gpu.workload.config": "vm-passthrough"},
        resources={"nvidia.com/GH100_H100_SXM5_80GB": count},
    )
    assert status_of(observe(raw)["findings"]) == status


@pytest.mark.parametrize(("other", "status"), [("63", "degraded"), ("0", "healthy")])
def test_no_rdma_beside_a_like_node_that_has_it(other, status):
    nodes = [node("a", resources={"rdma/shared": "0"}), node("b", resources={"rdma/shared": other})]
    assert [status_of(each["findings"]) for each in observe_all(nodes)] == [status, "healthy"]
