"""Real slurmctld, slurmd and munge on two nodes, and rollouts against them. The tests share one cluster."""

import os
import signal

import pytest

from tests.lab.errors import wait_for
from tests.slurm import Slurm

OLD, NEW = "580.105.08", "580.178.04"
LAYOUT = {
    "machines": {
        "head": {"type": "pcie-h100", "slurm": "controller"},
        "worker": {"type": "pcie-h100", "os": "rocky-9", "slurm": "node"},
    },
    "vars": {"accel_driver_version": OLD},
}
OUR_REASON = "accel.fleet maintenance"
SAY_BOOT = "cat /proc/sys/kernel/random/boot_id"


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
def test_with_no_setting_a_job_is_waited_for_and_its_node_resumed_after_the_reboot(lab, slurm, worker):
    running, boots = slurm.occupy(worker), worker.boots
    rollout = lab.start_playbook("playbooks/nodes.yml", "--limit", "worker")
    try:
        said = []
        while f"job {running} of root" not in "".join(said[-1:]):
            said.append(rollout.stdout.readline())
            assert said[-1], "".join(said)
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
        assert f"for Slurm's jobs to end: job {job} of root" in " ".join(run.out.split())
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
    run = roll(lab, worker, "-e", f"accel_driver_version={NEW}", "-e", "accel_drain_hook=Slurm")
    assert run.states == {"worker": "verified"} and "Slurm keeps it out of service: bad cable" in run.out
    assert run.out.partition("NAME ")[2].partition("TASK [")[0].count("Slurm keeps it") == 1
    state, reason = slurm.node(worker)
    assert worker.state["driver"] == NEW
    assert state.startswith("drained") and reason.startswith("bad cable")
    assert "Slurm keeps it out of service: bad cable" in roll(lab, worker, "-e", f"accel_driver_version={NEW}").out


def reboot_for(number):
    return "-e", f"accel_kernel_arguments=lab.round={number}"


def test_a_node_that_an_administrator_set_down_stays_down(lab, slurm, head):
    head.out("scontrol update NodeName=head State=DOWN Reason='no power'")
    assert roll(lab, head, *reboot_for(1)).states == {"head": "verified"}
    state, reason = slurm.node(head)
    assert state.startswith("down") and reason.startswith("no power")
    head.out("scontrol update NodeName=head State=RESUME")
    slurm.await_node(head, "idle")


def test_a_node_is_not_resumed_until_its_slurmd_answers(lab, slurm, head):
    head.out("systemctl disable slurmd")
    arguments = (*reboot_for(2), "-e", "accel_ready_timeout=10", "-e", "accel_rollback=false")
    run = lab.playbook("playbooks/nodes.yml", "--limit", "head", *arguments)
    assert run.states == {"head": "failed"} and "slurmd to answer" in run.out, run.out
    assert "The host stays drained" in run.out and slurm.node(head)[1].startswith(OUR_REASON)
    head.out("systemctl enable --now slurmd")
    assert roll(lab, head, *reboot_for(2), "-e", "accel_reboot=never").states == {"head": "verified"}
    slurm.await_node(head, "idle")


def test_programs_outside_the_path_and_a_node_named_by_its_fqdn(lab, slurm, head, worker):
    head.out(
        "mkdir -p /srv/wlm/bin /srv/wlm/sbin && cp -L /usr/sbin/slurmd /srv/wlm/sbin/slurmd"
        " && mv /usr/bin/scontrol /usr/bin/sinfo /usr/bin/squeue /srv/wlm/bin"
        " && sed -i 's,/usr/sbin/slurmd,/srv/wlm/sbin/slurmd,' /usr/lib/systemd/system/slurmd.service"
        " && sed -i 's/^NodeName=head /NodeName=head.lab.example /' /etc/slurm/slurm.conf"
        " && echo 'SLURMD_OPTIONS=\"-N head.lab.example\"' >> /etc/default/slurmd"
        " && sed -i s/=-b/='\"-b -N head.lab.example\"'/ /usr/lib/tmpfiles.d/lab-slurmd.conf"
        " && systemctl daemon-reload && systemctl restart slurmctld slurmd"
    )
    state = "/srv/wlm/bin/sinfo --noheader --nodes=head.lab.example --format=%T"
    wait_for(lambda: head.run(state).stdout.strip() == "idle", "the renamed node", pause=0.5)
    boots, run = head.boots, roll(lab, head, *reboot_for(3))
    assert (run.states, head.boots, "draining in Slurm" in run.out) == ({"head": "verified"}, boots + 1, True)
    assert head.out(state) == "idle"


def test_a_node_that_is_resumed_during_the_wait_is_left_in_service(start_lab):
    lab = start_lab({**LAYOUT, "machines": {"head": {**LAYOUT["machines"]["head"], "gpus": 1, "nics": 0}}})
    head, slurm = lab.node("head"), Slurm(lab.node("head"))
    roll(lab, head)
    boots, job = head.boots, slurm.occupy(head)
    with lab.start_playbook("playbooks/nodes.yml", *reboot_for(1)) as process:
        slurm.await_node(head, "draining", OUR_REASON)
        head.out("scontrol update NodeName=head State=RESUME")
        slurm.finish(head, job)
        out = " ".join(process.stdout.read().split())
    assert "Someone has resumed it in Slurm" in out and "stays drained" not in out
    assert (slurm.node(head), head.boots) == (("idle", "none"), boots)
    assert head.run("test -e /var/lib/accel-fleet-drained").returncode == 1


def test_a_host_with_slurmd_and_a_kubelet_is_drained_for_both(start_lab):
    machine = {"type": "pcie-h100", "gpus": 2, "slurm": "controller", "cluster": "lab"}
    lab = start_lab({**LAYOUT, "machines": {"both": machine}, "clusters": {"lab": {}}})
    both, slurm = lab.node("both"), Slurm(lab.node("both"))
    roll(lab, both)
    boots, job = both.boots, slurm.occupy(both)
    upgrade = ("-e", f"accel_driver_version={NEW}", "-e", "accel_drain_timeout=10", "-e", "accel_protected_timeout=10")
    assert lab.playbook("playbooks/nodes.yml", *upgrade).states["both"] != "verified"
    assert (slurm.job(job), both.boots, both.state["driver"]) == ("RUNNING", boots, OLD)

    slurm.finish(both, job)
    before = len(lab.cluster.writes())
    roll(lab, both, *upgrade)
    assert "leases" in {write["resource"] for write in lab.cluster.writes()[before:]}
    assert (both.state["driver"], slurm.node(both)) == (NEW, ("idle", "none"))
    assert not lab.cluster.api.get("/api/v1/nodes/both")["spec"].get("unschedulable")
