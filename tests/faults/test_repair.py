"""Kill a repair at each of its steps, on a Node and in Slurm. The next run must finish it."""

import contextlib
import os
import random
import signal
import time

import pytest

from tests.faults.strikes import family
from tests.lab import Lab
from tests.lab.bmc import Bmc
from tests.lab.errors import wait_for
from tests.repair import Repairs

GPUS = {"type": "pcie-h100", "gpus": 2}
LAYOUT = {
    "machines": {
        "kube": {**GPUS, "cluster": "lab"},
        "head": {"type": "cpu", "slurm": "controller"},
        "slurm": {**GPUS, "slurm": "node", "tools": ["mpi"]},
    },
    "clusters": {"lab": {"nodes": [{"name": "cpu"}]}},
    "vars": {
        "accel_lease_seconds": 6,
        "accel_ready_timeout": 120,
        "accel_slurm_controller": "head",
        "accel_validate_path": ["/opt/nccl-tests"],
    },
}
RESET, REBOOT = ("xid", [0, 119]), ("gpu_falls", 1)
# The output that announces each step, the fault that leads there, and for how many seconds after it the run may live.
STEPS = {
    "set-aside": ("takes no new work", RESET, 0),
    "evidence": ("collecting the evidence", RESET, 1),
    "drain": ("draining for the repair", RESET, 0.5),
    "reset": (": reset, for", RESET, 1),
    "reboot": ("rebooting, and waiting", REBOOT, 1),
    "retest": (": retesting", RESET, 0.3),
    "test": (": diagnostic of level", RESET, 0.3),
}


@pytest.fixture(scope="module")
def lab():
    lab = Lab("faults-repair")
    lab.down()
    try:
        run = lab.up(LAYOUT).playbook("site.yml", "-e", "nodewright_state=absent")
        assert run.rc == 0, run.out
        yield lab
    finally:
        lab.down()


@pytest.fixture
def repairs(lab, tmp_path):
    found = Repairs(lab, tmp_path / "reports")
    found.run()
    yield found
    for node in lab.nodes:
        found.forget(node)


def kill_at(repairs, text, delay, **variables):
    with repairs.lab.start_playbook(*repairs.arguments(**variables)) as process:
        assert any(text in line for line in process.stdout), f"No run said: {text}"
        time.sleep(delay)
        for pid in list(family(process.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("name", ["kube", "slurm"])
def test_the_next_run_finishes_with_the_evidence_and_no_other_playbook_returns_the_node(lab, repairs, name, step):
    node, (text, fault, seconds) = lab.node(name), STEPS[step]
    boots = node.boots
    node.fault(*fault)
    kill_at(repairs, text, random.Random(f"{os.environ.get('FAULT_SEED', 1)} {name} {step}").uniform(0, seconds))
    assert not repairs.is_open(node)
    node.wait_up()
    lab.playbook(*repairs.arguments("--limit", name, playbook="nodes", accel_lease_timeout=20))
    assert not repairs.is_open(node)

    assert repairs.run().states == {name: "repaired"}
    (case,) = repairs.cases(node)
    assert case["passed"] and case["reason"].startswith("passed") and len(case["steps"]) == 1
    assert node.boots == boots + (fault is REBOOT) and b"NVRM: Xid" in repairs.evidence(name)["dmesg.txt"]
    assert node.out("systemctl is-active nvidia-persistenced") == "active"
    repairs.takes_work(node)


@pytest.mark.parametrize("name", ["kube", "slurm"])
def test_a_host_that_hangs_under_a_killed_run_gets_its_power_cycle_from_the_next(lab, repairs, name, tmp_path):
    node = lab.node(name)
    with contextlib.closing(Bmc(tmp_path, node)) as bmc:
        node.fault(*REBOOT)
        node.fault("never_returns")
        kill_at(repairs, "rebooting, and waiting", 1)
        wait_for(lambda: not node.state["booted"], "the host to go down")
        assert repairs.run(accel_reboot_timeout=30, **bmc.variables()).states == {name: "repaired"}
        assert (bmc.resets, repairs.remedies(node)) == (["ForceOff", "On"], ["reboot", "power-cycle"])
    repairs.takes_work(node)
