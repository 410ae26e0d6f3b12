"""An administrator's zypper locks, on one SLES host. Each test starts where the last one ended."""

import pytest


@pytest.fixture(scope="module")
def lab(start_lab):
    machine = {"type": "v100", "os": "sles-15", "gpus": 1, "nics": 0}
    return start_lab({"machines": {"gpu": machine}, "vars": {"accel_tuning": False, "accel_dcgm": False}})


def refused(lab, playbook, lock):
    node = lab.node("gpu")
    node.out(f"zypper --quiet addlock '{lock}'")
    before = node.packages(), node.read("/etc/zypp/locks")
    run = lab.playbook(f"playbooks/{playbook}.yml")
    assert (node.packages(), node.read("/etc/zypp/locks")) == before, run.out
    assert run.rc != 0 and f"the lock `{lock}` in /etc/zypp/locks" in " ".join(run.out.split()), run.out
    node.out(f"zypper --quiet removelock '{lock}'")


def test_a_locked_package_is_not_installed(lab):
    refused(lab, "nodes", "nvidia-container-toolkit")


def test_a_locked_package_is_not_removed_and_our_own_locks_stop_nothing(lab):
    run = lab.playbook("playbooks/nodes.yml")
    assert run.states == {"gpu": "verified"}, run.out
    refused(lab, "uninstall", "libnvidia-container*")
    run = lab.playbook("playbooks/uninstall.yml")
    assert run.states == {"gpu": "verified"}, run.out
