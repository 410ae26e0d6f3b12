"""Each test starts where the one before it ended."""

import csv
import json
import os
import signal
from xml.etree import ElementTree

import pytest

from tests.lab.errors import wait_for
from tests.lab.traces import traces

SLOT_2, SLOT_1 = "GPU 0000:38:00.0 (module 1)", "GPU 0000:28:00.0 (module 8)"


@pytest.fixture(scope="module")
def before(lab):
    return {node.name: traces(node) for node in lab.nodes}


def arguments(folder, *more, playbook="accept", **variables):
    return f"playbooks/{playbook}.yml", "-e", json.dumps({"accel_report_dir": str(folder), **variables}), *more


def rows(folder):
    with open(folder / "acceptance.csv", newline="") as file:
        return list(csv.DictReader(file))


def findings(folder):
    report = json.loads((folder / "report.json").read_text())
    return {(node["name"], each["check"], each["device"]) for node in report["nodes"] for each in node["findings"]}


def test_a_sound_fleet_passes_with_no_finding_and_keeps_nothing_of_the_tests(lab, before, tmp_path):
    run = lab.playbook(*arguments(tmp_path))
    assert run.rc == 0, run.out
    assert (findings(tmp_path), sum(run.changed.values())) == (set(), 0)
    sheet = rows(tmp_path)
    assert {(row["verdict"], row["result"]) for row in sheet} == {("passed", "passed")}
    tests = {"health", "errors", "cable", "firmware", "smoke", "diag", "nic", "node", "pairs", "scale", "soak"}
    for node in lab.nodes:
        own = [row for row in sheet if row["node"] == node.name]
        assert {row["test"] for row in own} == tests
        assert len({row["serial"] for row in own if row["serial"]}) == 1 + 4 + 4
    assert {node.name: traces(node) for node in lab.nodes} == before
    assert not list(tmp_path.glob("progress-*"))


def test_exactly_the_planted_faults_are_named(lab, before, tmp_path):
    lab.node("ib-1").fault("pcie_narrow", 2)
    lab.node("ib-2").fault("rails_crossed", [1, 3])
    lab.node("ib-3").fault("port_errors", "mlx5_0")
    lab.node("roce-5").fault("memory_fails", 1)
    lab.node("roce-6").fault("nic_slow", "mlx5_2")
    lab.node("roce-7").fault("rails_crossed", [0, 2])
    wait_for(lambda: "leaf-2" in lab.node("roce-7").out("lldpctl enp25s0np0"), "lldpd to hear of the new switch")
    run = lab.playbook(*arguments(tmp_path))
    assert run.rc == 2, run.out

    bad = {
        (row["node"], row["part"], row["test"]): row for row in rows(tmp_path) if row["result"] in ("failed", "unknown")
    }
    assert bad.keys() == {
        # DCGM sees the narrow link too.
        ("ib-1", SLOT_2, "health"),
        ("ib-1", SLOT_2, "diag"),
        ("ib-2", "NIC mlx5_1:1", "cable"),
        ("ib-2", "NIC mlx5_3:1", "cable"),
        ("ib-3", "NIC mlx5_0:1", "errors"),
        ("roce-5", SLOT_1, "diag"),
        ("roce-6", "NIC mlx5_2:1", "nic"),
        ("roce-7", "NIC mlx5_0:1", "cable"),
        ("roce-7", "NIC mlx5_2:1", "cable"),
    }
    assert len(findings(tmp_path)) == len(bad)
    assert "x4 of x16" in bad["ib-1", SLOT_2, "health"]["detail"]
    assert "faulty memory" in bad["roce-5", SLOT_1, "diag"]["detail"]
    assert bad["ib-2", "NIC mlx5_1:1", "cable"]["action"] == (
        "Swap the cables of ib-2 mlx5_1:1 and ib-2 mlx5_3:1, or their other ends: "
        "port 2 of MF0;leaf-0-3:MQM9700/U1 and port 2 of MF0;leaf-0-1:MQM9700/U1."
    )
    assert "port port7r0 of leaf-2 and port port7r2 of leaf-0" in bad["roce-7", "NIC mlx5_0:1", "cable"]["action"]
    assert ElementTree.parse(tmp_path / "acceptance.xml").getroot().get("failures") == str(len(bad))
    assert {node.name: traces(node) for node in lab.nodes} == before


def test_the_cables_alone_name_a_missing_rail_a_narrow_link_and_a_small_frame(lab, tmp_path):
    for node in lab.nodes:
        node.clear_faults()
    lab.node("ib-1").fault("rail_dead", [2])
    lab.node("ib-4").fault("port_half_rate", "mlx5_1")
    lab.node("roce-8").fault("rail_mtu", [3])
    wait_for(lambda: "1500" in lab.node("roce-8").out("lldpctl enp73s0np0"), "lldpd to hear of the frame size")
    wait_for(lambda: "leaf-2" not in lab.node("roce-7").out("lldpctl enp25s0np0"), "lldpd to forget the wrong switch")
    run = lab.playbook(*arguments(tmp_path, "--tags", "cabling"))
    found = json.loads((tmp_path / "cabling.json").read_text())["findings"]
    assert {(each["host"], each["check"], each["device"]) for each in found} == {
        ("ib-1", "cable-missing", "mlx5_2:1"),
        ("ib-4", "cable-slow", "mlx5_1:1"),
        ("roce-8", "cable-mtu", "mlx5_3:1"),
    }
    assert run.rc == 2 and "accel_trial" not in lab.node("ib-1").module_runs()[-3:]
    lab.playbook(*arguments(tmp_path, "-l", "roce-8", playbook="report"))
    assert ("roce-8", "cable-mtu", "mlx5_3:1") in findings(tmp_path)
    for node in lab.nodes:
        node.clear_faults()


@pytest.mark.parametrize(
    ("file", "variables", "words"),
    [
        ("progress-hosts.json", {}, "is not whole JSON"),
        ("acceptance.json", {}, "is not whole JSON"),
        ("other", {"accel_drain_hook": "/no/such.sh"}, "accel_drain_hook is"),
        ("other", {"accel_validate_nodes": "ib-1,ib-22"}, "ib-22, which is no host"),
    ],
)
def test_bad_input_is_refused_before_any_host_is_asked(lab, tmp_path, file, variables, words):
    (tmp_path / file).write_text("{")
    runs = lab.node("ib-1").module_runs()
    run = lab.playbook(*arguments(tmp_path, **variables))
    assert (run.rc, lab.node("ib-1").module_runs()) == (2, runs) and words in run.out, run.out


def test_a_run_that_could_check_nothing_fails_on_its_sheet_too(lab, tmp_path):
    assert lab.playbook(*arguments(tmp_path, "-l", "ib-1", "--tags", "cabling", ansible_user="nobody")).rc == 2
    assert lab.playbook(*arguments(tmp_path, "-l", "ib-1", accel_validate_nodes="ib-2")).rc == 2
    assert [(row["node"], row["result"]) for row in rows(tmp_path)] == [("(run)", "unknown")]


def test_a_killed_run_leaves_nothing_running_and_the_next_goes_on(lab, before, tmp_path):
    chosen = arguments(tmp_path, "-l", "ib-1,ib-2", accel_lease_seconds=15, accel_validate_tests="nic,pairs,soak")
    process = lab.start_playbook(*chosen, "-e", "accel_validate_soak=1h")
    wait_for((lab.node("ib-1").shared / "diagnosing").exists, "the soak", timeout=600)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    for name in ("ib-1", "ib-2"):
        wait_for(lambda: traces(lab.node(name)) == before[name], f"{name} to clean up")  # noqa: B023
        assert not (lab.node(name).shared / "diagnosing").exists()

    run = lab.playbook(*chosen)
    assert run.rc == 0, run.out
    assert "going on from an earlier run" in run.out and "soak of 2 s" in run.out
    assert "each NIC" not in run.out and "in pairs" not in run.out
    assert {row["test"] for row in rows(tmp_path) if row["result"] == "passed"} >= {"nic", "pairs", "soak"}


def test_a_busy_host_is_left_alone_and_a_run_that_tested_nothing_fails(lab, tmp_path):
    lab.node("ib-1").hold_gpu()
    for playbook in ("validate", "accept"):
        run = lab.playbook(*arguments(tmp_path, "-l", "ib-1", playbook=playbook))
        assert run.rc == 2 and "accelerators are in use, by python3" in run.out, run.out
    assert {row["verdict"] for row in rows(tmp_path)} == {"untested"}
    lab.node("ib-1").release_gpu()


def test_a_stopped_daemon_and_a_lost_gpus_serial_show_in_the_report(lab, tmp_path):
    node = lab.node("ib-3")
    serial = node.out("nvidia-smi --query-gpu=serial --format=csv,noheader").splitlines()[3]
    node.out("systemctl stop nvidia-persistenced")
    node.fault("gpu_off_bus", 3)
    lab.playbook(*arguments(tmp_path, "-l", "ib-3", playbook="report"))
    (row,) = json.loads((tmp_path / "report.json").read_text())["nodes"]
    found = {each["check"]: each["evidence"] for each in row["findings"]}
    assert f"serial {serial}" in found["count-bus"] and "daemon" in found
