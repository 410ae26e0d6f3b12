"""The GPUs' settings, and then the way back. Each test starts where the one before it ended."""

import json
import os
import re
import signal

import pytest

from tests.lab.errors import wait_for

CONF = "/etc/slurm/slurm.conf"
MIG = [{"gpus": [1], "profiles": {"3g.40gb": 1, "1g.10gb": 2}}]
DIVIDED = "gpu:h100:1,gpu:h100_3g.40gb:1,gpu:h100_1g.10gb:2"
FIELDS = "requested_power_limit|current_mig|current_ecc|compute_mode|graphics_clock"


def settings(node):
    return re.findall(rf"<(?:{FIELDS})>([^<]*)", node.out("nvidia-smi -q -x"))


@pytest.fixture(scope="module")
def at_first(one):
    return settings(one)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            {"accel_power_limit": 700},
            "accel_power_limit has 700 W, but the NVIDIA H100 PCIe at 0000:18:00.0 takes 200 to 350",
        ),
        ({"accel_clocks": "1200,2000"}, "accel_clocks has 2000 MHz"),
        ({"accel_clocks": 200}, "accel_clocks has 200 MHz"),
        ({"accel_mig": {"4g.40gb": 1, "2g.20gb": 2}}, "1 x 4g.40gb, 2 x 2g.20gb, which does not fit"),
        ({"accel_mig": "1g.12gb"}, "accel_mig has 1g.12gb, but the NVIDIA H100 PCIe at 0000:18:00.0 has only"),
    ],
)
def test_what_the_card_does_not_allow_is_refused_before_any_change(play, one, at_first, variables, message):
    before = one.snapshot()
    assert message in play("nodes", rc=2, **{"accel_power_limit": 300, **variables}).out
    assert (settings(one), one.snapshot()) == (at_first, before)


def test_a_busy_gpu_is_not_divided(lab, slurm, play, one, at_first, tmp_path):
    task = {"accel.fleet.accel_gpu": {"mig": "1g.10gb", "power_limit": 300}}
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "gpu-1", "gather_facts": False, "tasks": [task]}]))
    assert "this run can't change Slurm's files for gpu-1" in lab.playbook(tmp_path / "own.yml").out
    slurm.head.out("scontrol update NodeName=gpu-1 State=DRAIN Reason=mine")
    one.hold_gpu()
    assert "The GPUs are in use by python3" in lab.playbook(tmp_path / "own.yml").out
    slurm.head.out("scontrol update NodeName=gpu-1 State=RESUME")
    run = play("nodes", "--limit", "gpu-1", accel_mig=MIG)
    assert run.states == {"gpu-1": "pending"} and "Its accelerators are in use by python3" in run.out
    one.release_gpu()
    assert play("nodes", "--limit", "gpu-1", accel_mig=MIG, accel_reboot="never").states == {"gpu-1": "pending"}
    assert (settings(one), slurm.node(one)) == (at_first, ("idle", "none"))


def test_no_node_is_drained_for_a_change_that_the_controller_would_refuse(slurm, play, one, at_first):
    text, job = slurm.head.read(CONF), slurm.occupy(one)
    slurm.head.write(CONF, text + "MaxJobCount=7\n")
    run = play("nodes", "--limit", "gpu-1", rc=2, accel_mig=MIG, accel_protected_timeout=1)
    slurm.head.write(CONF, text)
    assert "has changes that slurmctld has not read" in run.out and "draining in Slurm" not in run.out
    slurm.finish(one, job)


def test_a_node_is_divided_once_its_job_has_ended_and_a_job_on_another_runs_on(lab, slurm, one, two, at_first):
    jobs = {node: slurm.occupy(node, "--gres=gpu:2") for node in (one, two)}
    variables = {
        "accel_mig": MIG,
        "accel_power_limit": "300 W",
        "accel_clocks": "1200,1410",
        "accel_driver_version": "",
    }
    variables |= {"accel_compute_mode": "exclusive_process", "accel_ecc": False}
    rollout = lab.start_playbook("site.yml", "--limit", "gpu-1", "-e", json.dumps(variables))
    try:
        slurm.await_node(one, "draining", "accel.fleet maintenance")
        assert settings(one) == at_first
        slurm.finish(one, jobs[one])
        out, _ = rollout.communicate()
    finally:
        if rollout.poll() is None:
            os.killpg(rollout.pid, signal.SIGKILL)
    assert rollout.returncode == 0 and "copy its files to gpu-2" in out, out
    assert (slurm.node(one), slurm.gres(one)) == (("idle", "none"), sorted(DIVIDED.split(",")))
    slurm.finish(two, jobs[two])


def test_they_outlast_a_reboot_and_a_run_without_their_variables_and_a_job_gets_an_instance(slurm, play, one):
    whole = ["Disabled", "Exclusive_Process", "Disabled", "300.00 W", "1200 MHz", "1755 MHz"]
    play("site")
    one.reboot()
    slurm.await_node(one, "down", "Node unexpectedly rebooted")
    assert settings(one) == [*whole, "Enabled", *whole[1:]]
    began = "systemctl show --value --property=ExecMainExitTimestampMonotonic accel-fleet-gpu"
    assert (
        0
        < int(one.out(began))
        <= int(one.out("systemctl show --value --property=InactiveExitTimestampMonotonic slurmd"))
    )

    slurm.head.out("scontrol update NodeName=gpu-1 State=RESUME")
    job = slurm.occupy(one, "--gres=gpu:h100_3g.40gb:1")
    assert "gpu:h100_3g.40gb:1(IDX:" in slurm.head.out(f"scontrol --details show job {job}")
    assert slurm.head.run("srun --immediate --gres=gpu:h100_3g.40gb:1 true").returncode
    slurm.head.out("srun --gres=gpu:h100_1g.10gb:2 true")
    slurm.finish(one, job)
    assert not re.search(r"changed=[1-9]", play("site").out)


def test_a_run_that_is_killed_while_slurm_is_told_leaves_the_node_drained_for_the_next(lab, slurm, play, one):
    variables = {"accel_mig": [{"gpus": [1], "profiles": "3g.40gb"}], "accel_driver_version": ""}
    with lab.start_playbook("site.yml", "--limit", "gpu-1", "-e", json.dumps(variables)) as rollout:
        assert any("Write each node's copy" in line for line in rollout.stdout)
        os.killpg(rollout.pid, signal.SIGKILL)
    wait_for(lambda: slurm.head.run("sinfo").returncode == 0, "the controller")
    assert slurm.node(one)[0].startswith(("drain", "inval"))
    text = slurm.head.read(CONF)
    slurm.head.write(CONF, text + "MaxJobCount=7\n")
    assert "has changes that slurmctld has not read" in play("site", rc=2).out
    slurm.head.write(CONF, text)
    assert set(play("site").states.values()) == {"verified"}
    assert (slurm.node(one), slurm.gres(one)) == (("idle", "none"), ["gpu:h100:1", "gpu:h100_3g.40gb:2"])


def test_uninstall_restores_slurms_files_and_the_settings(lab, slurm, play, one, two):
    assert "this run can't change Slurm's files" in play("uninstall", rc=2, accel_slurm_controller="").out
    assert set(play("uninstall").states.values()) == {"verified"}
    for node in lab.nodes:
        assert node.read("/etc/slurm/slurm.conf") == (node.shared / "seed/slurm.conf").read_text()
        assert node.out("ls /etc/slurm").split() == ["cgroup.conf", "plugstack.conf", "plugstack.conf.d", "slurm.conf"]
        assert not node.run("find /etc /usr/local /var/lib /run -name '*accel-fleet*' -o -name prometheus").stdout
        slurm.await_node(node, "idle")
    assert json.loads((one.shared / "inforom.json").read_text())["0000:18:00.0"]["ecc"] is True
    assert len(slurm.head.out("srun --nodes=3 hostname").split()) == 3
    assert "Invalid generic resource" in slurm.head.run("srun --gres=gpu:1 true").stderr
