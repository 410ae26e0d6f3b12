"""Faults with no playbook running, and quarantine by the report."""

import json
import subprocess

import pytest

from tests.integration.debian import debian_program
from tests.lab.errors import wait_for

METRICS = "/var/lib/prometheus/node-exporter/accel-fleet.prom"


@pytest.fixture(autouse=True)
def mended(slurm, one, two):
    yield
    for node in (one, two):
        node.clear_faults()
        node.out(": > /.lab/boot/dmesg; systemctl start accel-fleet-check.timer")
        slurm.head.run(f"scontrol update NodeName={node.name} State=RESUME")
        slurm.await_node(node, "idle")


def checks_begun(node):
    return node.out("journalctl --unit=accel-fleet-check.service | grep -c Starting")


def test_a_gpu_off_the_bus_drains_its_node_at_the_next_check_until_a_reboot_brings_it_back(slurm, one, two):
    running = slurm.occupy(one, "--gres=gpu:1")
    one.fault("gpu_off_bus", 1)
    before = int(checks_begun(one))
    wait_for(lambda: slurm.node(one)[0] == "draining", "the drain", pause=0.3)
    assert int(checks_begun(one)) <= before + 1
    assert slurm.node(one)[1].startswith("accel.fleet check: 0000:28:00.0 Xid 79 once: the GPU has fallen off the bus")
    assert slurm.job(running) == "RUNNING"
    slurm.finish(one, running)
    assert {slurm.head.out("srun --gres=gpu:1 hostname") for _ in range(3)} == {"gpu-2"}
    assert one.run("accel-fleet-check").returncode == 1
    metrics = one.read(METRICS)
    assert 'accel_fleet_check_finding{check="xid-79",severity="failed",device="0000:28:00.0"} 1' in metrics
    subprocess.run(
        [debian_program("bookworm", "prometheus", "promtool"), "check", "metrics"], input=metrics, text=True, check=True
    )

    one.clear_faults()
    one.reboot()
    slurm.await_node(one, "idle")


def test_a_lost_gpu_is_not_taken_out_of_slurms_files(slurm, play, one):
    before = slurm.files(slurm.head)
    one.fault("gpu_off_bus", 1)
    play("slurm")
    assert slurm.files(slurm.head) == before


def test_a_hung_nvidia_smi_does_not_hang_the_check(slurm, one):
    one.fault("smi_hangs")
    done = one.run("env -i /usr/local/sbin/accel-fleet-check", timeout=60)
    assert (done.returncode, done.stdout.splitlines()[0]) == (2, "unknown: nvidia-smi -q -x hangs")
    assert slurm.node(one) == ("idle", "none")


def test_anothers_reason_is_neither_overwritten_nor_lifted(slurm, one):
    slurm.head.out("scontrol update NodeName=gpu-1 State=DRAIN Reason='new fans'")
    one.fault("remap_failed", 0)
    assert one.run("accel-fleet-check; accel-fleet-check").returncode == 1
    one.clear_faults()
    one.out("accel-fleet-check --exit-zero; accel-fleet-check")
    assert slurm.node(one) == ("drained", "new fans")


def test_a_rule_that_fails_every_node_at_once_takes_out_no_more_than_the_cap(slurm, one, two):
    for node in (one, two):
        node.out("systemctl stop accel-fleet-check.timer accel-fleet-check.service")
        node.fault("remap_failed", 0)
    for node in (one, two):
        node.out("systemctl --no-block start accel-fleet-check.service")
    said = [node.run("accel-fleet-check").stdout for node in (one, two)]
    assert sorted(slurm.node(node)[0] for node in (one, two)) == ["drained", "idle"]
    assert sum("at most 1 of Slurm's nodes" in text for text in said) == 1


def test_the_report_quarantines_under_the_cap_and_says_where_work_can_land(slurm, play, one, two):
    def rows():
        return {row["name"]: row for row in json.loads((play.folder / "report.json").read_text())["nodes"]}

    for node in (one, two):
        node.out("systemctl stop accel-fleet-check.timer accel-fleet-check.service")
        node.fault("remap_failed", 0)
    play("report", "--check", accel_quarantine=True)
    assert [row["takes_work"] for row in rows().values()] == [True] * 3

    run = play("report", accel_quarantine=True)
    reason = "accel.fleet quarantine: 0000:18:00.0 Row remapping failed"
    assert [slurm.node(node) for node in (one, two)] == [("drained", reason), ("idle", "none")]
    assert (rows()["gpu-1"]["takes_work"], rows()["gpu-1"]["out"]) == (False, [f"drained in Slurm: {reason}"])
    assert "Slurm still gives them jobs: gpu-2" in run.out
    play("report", "--limit", "gpu-2", accel_quarantine=True)
    assert slurm.node(two) == ("idle", "none")

    one.clear_faults()
    one.out("accel-fleet-check")
    assert slurm.node(one) == ("drained", reason)
    play("report", accel_quarantine=True)
    assert rows()["gpu-1"]["takes_work"]

    slurm.head.out("scontrol update PartitionName=all State=DOWN")
    play("report", "--limit", "gpu-1")
    slurm.head.out("scontrol update PartitionName=all State=UP")
    assert rows()["gpu-1"]["out"] == ["idle in Slurm: none of its partitions is up"]
