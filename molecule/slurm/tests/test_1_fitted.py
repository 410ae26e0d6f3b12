"""What site.yml has made of bare hosts, and a driver upgrade under jobs."""

import json
import os
import re
import signal

NEW = "580.178.04"


def test_a_job_that_asks_for_two_gpus_sees_two(slurm, one, two):
    said = slurm.head.out("srun --nodes=2 --gres=gpu:2 sh -c 'echo $CUDA_VISIBLE_DEVICES $(nvidia-smi -L | wc -l)'")
    assert said.splitlines() == ["0,1 2"] * 2
    assert slurm.head.run("srun --immediate --gres=gpu:3 true").returncode
    assert [slurm.node(node) for node in (one, two)] == [("idle", "none")] * 2
    assert slurm.files(one) == slurm.files(two) == slurm.files(slurm.head)


def test_the_topology_is_that_of_the_cables(slurm, play):
    play("accept", "--tags", "cabling")
    cabled = {
        group["name"]: group["hosts"] for group in json.loads((play.folder / "cabling.json").read_text())["groups"]
    }
    shown = dict(re.findall(r"SwitchName=(\S+) Level=0 .*Nodes=(\S+)", slurm.head.out("scontrol show topology")))
    assert sorted(cabled.values()) == [["gpu-1"], ["gpu-2"]]
    assert shown == {**{name: hosts[0] for name, hosts in cabled.items()}, "unplaced": "head"}
    assert len(slurm.head.out("srun --nodes=3 hostname").split()) == 3


def test_the_playbook_and_the_tag_change_nothing_more_and_name_what_is_the_sites(play):
    for run in (play("slurm"), play("site", "--tags", "slurm")):
        assert set(run.states.values()) == {"verified"} and not re.search(r"changed=[1-9]", run.out)
        assert all(remedy in run.out for remedy in ("ConstrainDevices=yes", "PropagateResourceLimitsExcept", "pyxis"))


def test_slurmd_waits_for_the_device_files(slurm, one):
    one.out("umount /dev/nvidia1 && rm /dev/nvidia1 && systemctl --no-block restart slurmd && sleep 4")
    assert one.out("systemctl show --value --property=SubState,LimitMEMLOCK slurmd").split() == [
        "infinity",
        "start-pre",
    ]
    one.out("touch /dev/nvidia1 && mount --bind /dev/null /dev/nvidia1 && systemctl start slurmd")
    slurm.await_node(one, "idle")


def test_a_driver_upgrade_under_running_jobs_loses_none(lab, slurm, one, two):
    jobs = {node: slurm.occupy(node, "--gres=gpu:2") for node in (one, two)}
    rollout = lab.start_playbook("site.yml", "-e", f"accel_driver_version={NEW}")
    try:
        for node, job in jobs.items():
            slurm.await_node(node, "draining", "accel.fleet maintenance")
            assert (slurm.job(job), node.state["driver"]) == ("RUNNING", "580.105.08")
            slurm.finish(node, job)
        out, _ = rollout.communicate()
    finally:
        if rollout.poll() is None:
            os.killpg(rollout.pid, signal.SIGKILL)
    assert rollout.returncode == 0, out
    assert [slurm.job(job) for job in jobs.values()] == ["COMPLETED"] * 2
    query = "nvidia-smi --query-gpu=driver_version --format=csv,noheader"
    assert set(slurm.head.out(f"srun --nodes=2 --gres=gpu:2 {query}").split()) == {NEW}
