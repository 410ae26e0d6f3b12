"""A host on which one GPU is kept for a guest."""

import json

import pytest

OWN, GUESTS = "0000:18:00.0", "0000:28:00.0"


@pytest.fixture(scope="module")
def lab(start_lab):
    machine = {"gpu": "a40", "gpus": 2, "vfio": [1], "os": "debian-12"}
    return start_lab({"machines": {"shared-1": machine}})


def test_a_host_with_a_gpu_on_vfio_converges_and_is_healthy(lab, tmp_path):
    node = lab.node("shared-1")
    run = lab.playbook("playbooks/nodes.yml")
    assert run.rc == 0, run.out
    assert "1 x a40, 1 x left alone" in run.out
    assert f"Kept from the host by vfio-pci, so not set up or checked: a40 at {GUESTS}" in run.out
    assert node.out("nvidia-smi --query-gpu=pci.bus_id --format=csv,noheader").split() == [f"0000{OWN}"]

    run = lab.playbook("playbooks/report.yml", "-e", json.dumps({"accel_report_dir": str(tmp_path)}))
    assert run.rc == 0, run.out
    (row,) = json.loads((tmp_path / "report.json").read_text())["nodes"]
    assert (row["state"], row["hardware"], row["pending"]) == ("healthy", "1 x A40", [])
    assert (row["counts"]["bus"], row["counts"]["driver"]) == (2, 1)
