"""Real slurmctld, slurmd and munge on two nodes, and the drain hook against them. The tests share one cluster."""

import os
import re
import signal

import pytest

from tests.lab.errors import wait_for

OLD, NEW = "580.105.08", "580.178.04"
LAYOUT = {
    "machines": {
        "head": {"type": "pcie-h100", "slurm": "controller"},
        "worker": {"type": "pcie-h100", "os": "rocky-9", "slurm": "node"},
    },
    "vars": {"accel_drain_hook": "slurm", "accel_driver_version": OLD},
}
OUR_REASON = "accel.fleet maintenance"
SAY_BOOT = "cat /proc/sys/kernel/random/boot_id"


class Slurm:
    """The cluster as its users see it, from the controller."""

    def __init__(self, head):
        self.head = head

    def node(self, node):
        """Its state, and the reason for it."""
        return tuple(self.head.out(f"sinfo --noheader --nodes={node.name} --format='%T|%E'").split("|"))

    def await_node(self, node, state, reason="none"):
        wait_for(lambda: self.node(node) == (state, reason), f"{node.name} to be {state} ({reason})", pause=0.5)

    def submit(self, node, script):
        return self.head.out(
            f"sbatch --parsable --no-requeue --nodelist={node.name} --output=/var/tmp/job-%j", f"#!/bin/sh\n{script}\n"
        )

    def job(self, job):
        return re.search(r"JobState=(\w+)", self.head.out(f"scontrol show job {job}"))[1]

    def await_job(self, job, state):
        wait_for(lambda: self.job(job) == state, f"job {job} to be {state}", pause=0.5)

    def occupy(self, node):
        """Start a job that runs until `finish`."""
        node.out("rm -f /run/finish && mkfifo /run/finish")
        job = self.submit(node, "cat /run/finish")
        self.await_job(job, "RUNNING")
        return job

    def finish(self, node, job):
        node.out("timeout 60 sh -c 'echo > /run/finish'")
        self.await_job(job, "COMPLETED")


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAYOUT)


@pytest.fixture
def head(lab):
    return lab.node("head")


@pytest.fixture
def worker(lab):
    return lab.node("worker")


@pytest.fixture
def slurm(head):
    return Slurm(head)


def roll(lab, node, *arguments):
    run = lab.playbook("playbooks/nodes.yml", "--limit", node.name, *arguments)
    assert run.rc == 0, run.out
    return run


@pytest.mark.quick
def test_a_job_runs_across_both_nodes(head, worker):
    said = head.out(f"srun --nodes=2 --label {SAY_BOOT}")
    assert sorted(said.splitlines()) == [f"0: {head.out(SAY_BOOT)}", f"1: {worker.out(SAY_BOOT)}"]


def test_slurm_knows_no_gpus(head):
    assert "Invalid generic resource" in head.run("srun --gres=gpu:1 true").stderr


def test_a_node_that_reboots_unannounced_is_set_down(slurm, head, worker):
    worker.reboot()
    slurm.await_node(worker, "down", "Node unexpectedly rebooted")
    head.out("scontrol update NodeName=worker State=RESUME")
    slurm.await_node(worker, "idle")


@pytest.mark.quick
def test_the_hook_waits_for_a_running_job_and_resumes_the_node_after_its_reboot(lab, slurm, worker):
    running, boots = slurm.occupy(worker), worker.boots
    rollout = lab.start_playbook("playbooks/nodes.yml", "--limit", "worker")
    try:
        # The hook sleeps between two looks at the queue.
        wait_for(lambda: worker.run("pgrep -x sleep").stdout or rollout.poll() is not None, "the hook", 900, pause=1)
        assert rollout.poll() is None, rollout.stdout.read()
        assert slurm.node(worker) == ("draining", OUR_REASON)
        queued = slurm.submit(worker, "nvidia-smi --query-gpu=driver_version --format=csv,noheader")
        assert (slurm.job(running), slurm.job(queued), worker.boots) == ("RUNNING", "PENDING", boots)
        slurm.finish(worker, running)
        out, _ = rollout.communicate()
    finally:
        if rollout.poll() is None:
            os.killpg(rollout.pid, signal.SIGKILL)
    assert (rollout.returncode, worker.boots) == (0, boots + 1), out
    slurm.await_job(queued, "COMPLETED")
    assert worker.read(f"/var/tmp/job-{queued}").strip() == OLD
    slurm.await_node(worker, "idle")


def test_a_job_that_outlasts_the_timeout_keeps_running_and_its_node_is_resumed(lab, slurm, head):
    job = slurm.occupy(head)
    try:
        run = roll(lab, head, "-e", "accel_protected_timeout=1")
        assert run.states == {"head": "pending"}, run.out
        assert f"Slurm jobs are still running: {job}" in " ".join(run.out.split())
        slurm.await_node(head, "mixed")
        assert (slurm.job(job), head.boots) == ("RUNNING", 1)
    finally:
        slurm.finish(head, job)


def test_the_controller_is_rolled_while_a_job_runs_on_another_node(lab, slurm, head, worker):
    job = slurm.occupy(worker)
    assert (roll(lab, head).states, head.boots) == ({"head": "verified"}, 2)
    slurm.await_node(head, "idle")
    slurm.finish(worker, job)
    assert head.out("srun --nodes=2 hostname | sort").split() == ["head", "worker"]


def test_an_administrators_drain_outlives_the_rollout(lab, slurm, head, worker):
    head.out("scontrol update NodeName=worker State=DRAIN Reason='bad cable'")
    assert roll(lab, worker, "-e", f"accel_driver_version={NEW}").states == {"worker": "verified"}
    state, reason = slurm.node(worker)
    assert worker.state["driver"] == NEW
    assert state.startswith("drained") and reason.startswith("bad cable")
