"""Validation of a Slurm cluster's hosts, in the vendor's images under the hosts' own containerd. They share one lab."""

import json
import os
import signal

import pytest

from tests.hosts.test_slurm import Slurm
from tests.lab.errors import wait_for
from tests.lab.traces import traces

HOST = {"type": "pcie-h100", "gpus": 2, "tools": ["images"]}
LAYOUT = {
    "machines": {"head": {**HOST, "slurm": "controller"}, "worker": {**HOST, "slurm": "node"}},
    "vars": {"accel_max_unavailable": 2, "accel_validate_env": {"NCCL_SOCKET_IFNAME": "lab0"}},
}
FOR_TESTS = "accel.fleet maintenance for tests"


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab(LAYOUT)
    run = lab.playbook("site.yml")
    assert run.rc == 0, run.out
    return lab


@pytest.fixture
def slurm(lab):
    return Slurm(lab.node("head"))


def arguments(playbook, folder, **variables):
    return f"playbooks/{playbook}.yml", "-e", json.dumps({"accel_report_dir": str(folder), **variables})


def containers(node):
    return node.out("ctr containers list -q; ctr images list -q").split()


def test_the_tests_run_in_containers_across_hosts_and_leave_nothing(lab, slurm, tmp_path):
    before = [traces(node) for node in lab.nodes]
    run = lab.playbook(*arguments("validate", tmp_path))
    assert run.rc == 0, run.out
    saved = json.loads((tmp_path / "validation.json").read_text())
    assert [list(node["ran"]) for node in saved["nodes"].values()] == [["smoke", "node", "pairs", "scale"]] * 2
    assert [traces(node) for node in lab.nodes] == before
    assert [(containers(node), slurm.node(node)) for node in lab.nodes] == [([], ("idle", "none"))] * 2


def test_a_job_is_left_alone_and_an_administrators_drain_stays(lab, slurm, tmp_path):
    head, worker = lab.nodes
    job = slurm.occupy(head)
    plan = lab.playbook(*arguments("validate", tmp_path), "--check")
    assert "would test 2 x h100, cards: worker" in plan.out, plan.out
    head.out("scontrol update NodeName=worker State=DRAIN Reason='new GPU'")
    run = lab.playbook(*arguments("validate", tmp_path, accel_validate_tests="diag"))
    assert run.rc == 0 and f"not tested, Slurm runs job {job}" in run.out, run.out
    assert "diag: nothing found on 1 of 1" in run.out
    assert (slurm.job(job), slurm.node(head)[1], slurm.node(worker)) == ("RUNNING", "none", ("drained", "new GPU"))
    slurm.finish(head, job)
    head.out("scontrol update NodeName=worker State=RESUME")


def test_a_killed_run_says_so_in_slurm_and_in_the_report_and_the_next_returns_the_node(lab, slurm, tmp_path):
    worker = lab.node("worker")
    before = traces(worker)
    worker.fault("diag_hangs")
    chosen = (*arguments("accept", tmp_path, accel_lease_seconds=20, accel_validate_tests="diag"), "-l", "worker")
    process = lab.start_playbook(*chosen)
    wait_for((worker.shared / "diagnosing").exists, "the diagnostic", timeout=240)
    assert slurm.node(worker) == ("drained", FOR_TESTS)

    second = lab.playbook(*arguments("validate", tmp_path / "other"), "-l", "worker")
    assert second.rc == 2 and "another run is testing it" in second.out, second.out
    rollout = lab.playbook("playbooks/nodes.yml", "-l", "worker")
    assert "a validation is testing it" in rollout.out and slurm.node(worker) == ("drained", FOR_TESTS), rollout.out

    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    left = {**before, "files": sorted([*before["files"], "/var/lib/accel-fleet-drained"])}
    wait_for(lambda: traces(worker) == left, "the host to clean up")
    assert (containers(worker), slurm.node(worker)) == ([], ("drained", FOR_TESTS))
    assert "A test run that did not end has left it drained" in lab.playbook(*arguments("report", tmp_path)).out

    worker.clear_faults()
    run = lab.playbook(*chosen)
    assert run.rc == 0, run.out
    assert (slurm.node(worker), traces(worker)) == (("idle", "none"), before)
