"""An acceptance of hosts that are Nodes: cables and firmware over SSH and Redfish, and the tests in real pods."""

import csv
import json

import pytest

from tests.lab.redfish import USERNAME, Chassis

HOST = {"type": "pcie-h100", "gpus": 2, "nic": "connectx-7", "nics": 2, "cluster": "lab", "tools": ["ibsim"]}
LAYOUT = {
    "machines": {"gpu-1": HOST, "gpu-2": HOST},
    "clusters": {"lab": {}},
    "vars": {"accel_max_unavailable": 2, "accel_validate_soak": 1, "nodewright_state": "absent"},
}


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab(LAYOUT)
    run = lab.playbook("site.yml")
    assert run.rc == 0, run.out
    return lab


def accept(lab, folder, *more, **variables):
    run = lab.playbook("playbooks/accept.yml", "-e", json.dumps({"accel_report_dir": str(folder), **variables}), *more)
    with open(folder / "acceptance.csv", newline="") as file:
        return run, list(csv.DictReader(file))


def test_a_cordoned_rack_passes_stays_cordoned_and_gets_its_label(lab, tmp_path):
    lab.cluster.kubectl("cordon", "gpu-2")
    run, rows = accept(lab, tmp_path)
    assert run.rc == 0, run.out
    assert {row["result"] for row in rows} == {"passed"}
    assert {row["test"] for row in rows} >= {"cable", "smoke", "diag", "nic", "node", "pairs", "scale", "soak"}
    nodes = {node["metadata"]["name"]: node for node in lab.cluster.api.items("/api/v1/nodes")}
    (label,) = {node["metadata"]["labels"]["accel.fleet/leaves"] for node in nodes.values()}
    assert label.startswith("leaf-0-0-") and nodes["gpu-2"]["spec"]["unschedulable"]
    assert lab.cluster.kubectl("get", "leases", "-A", "-l", "accel.fleet/purpose", "-o", "name").stdout == ""


def test_one_host_is_held_to_the_wanted_bios_and_no_password_shows(lab, shared, tmp_path):
    bmc = Chassis(tmp_path, mockup=shared / "upstream/redfish/2025.4/mockups/public-rackmount1")
    access = {"url": bmc.url, "username": USERNAME, "password": bmc.password, "ca_file": str(bmc.ca_file)}
    (tmp_path / "bmc.json").write_text(json.dumps({"accel_bmc": access}))
    wanted = {"accel_bios": {"ProcTurboMode": "Enabled", "EmbeddedSata": "Ahci"}, "accel_validate_tests": "smoke"}
    folder = tmp_path / "out"
    run, rows = accept(lab, folder, "-l", "gpu-1,lab", "-vvv", "-e", f"@{tmp_path}/bmc.json", **wanted)
    bmc.close()
    (bad,) = (row for row in rows if row["result"] == "failed")
    assert (run.rc, bad["test"], {row["node"] for row in rows}) == (2, "bios", {"gpu-1"}), run.out[-3000:]
    assert "It is Raid, and accel_bios wants Ahci" in bad["detail"]
    assert bmc.password not in run.out + "".join(file.read_text() for file in folder.iterdir())
