"""A fleet from bare to upgraded under saved plans, with a killed run. Each test starts where the last one ended."""

import json
import os
import re
import signal

import pytest

from tests import terminal
from tests.hosts.test_history import read_until
from tests.lab import PROJECT

OLD, FIXED = "580.105.08", "580.178.04"
SECRET = "of-the-test-hunter2"
GPU = {"type": "pcie-h100", "gpus": 1, "nics": 0, "cluster": "lab"}
LAYER = {"resources": {"key": {"type": "file", "path": "/etc/site.key", "content": SECRET, "secret": True}}}
LAYOUT = {
    "machines": {"gpu-1": {**GPU, "files": {"/etc/sysctl.d/10-site.conf": "vm.swappiness = 30\n"}}, "gpu-2": GPU},
    "clusters": {"lab": {"nodes": [{"name": "cpu"}]}},
    "vars": {
        "accel_lease_seconds": 6,
        "accel_layers": [LAYER],
        "accel_sysctls": {"vm.swappiness": 5},
        "accel_pools": [{"name": "all", "select": {"model": "h100"}}],
        "accel_teams": [{"name": "vision", "users": ["alice"], "pools": {"all": 2}}],
        "gpu_operator_values": {"dcgmExporter": {"env": [{"name": "API_TOKEN", "value": SECRET}]}},
    },
}


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab(LAYOUT)


def arguments(lab, **variables):
    return "-e", json.dumps({"accel_report_dir": str(lab.folder / "reports"), **variables})


def look(lab):
    return [(node.snapshot(), node.boots) for node in lab.nodes], lab.cluster.writes()


def plan(lab, **variables):
    before = look(lab)
    run = lab.playbook("playbooks/plan.yml", *arguments(lab, **variables))
    assert run.rc == 0 and look(lab) == before, run.out
    assert SECRET not in (lab.folder / "reports/plan.json").read_text() + run.out
    return (lab.folder / "reports/plan.md").read_text()


def bound(lab, **variables):
    return "site.yml", *arguments(lab, accel_plan=str(lab.folder / "reports/plan.json"), **variables)


def refused(lab, **variables):
    before = look(lab)
    run = lab.playbook(*bound(lab, **variables))
    assert run.rc == 2 and look(lab) == before, run.out
    return run.out


def test_a_bare_fleet_applies_its_plan_through_a_killed_run(lab):
    page = plan(lab, accel_driver_version=OLD)
    assert "10-site.conf sets vm.swappiness to 30" in page and "install the release gpu-operator" in page
    assert f"where the plan has: install {OLD}" in refused(lab, accel_driver_version=FIXED)
    assert "accel_teams has another value" in refused(lab, accel_driver_version=OLD, accel_teams=[])
    for text in ("gpu-2: rebooting", "install the release gpu-operator"):
        with lab.start_playbook(*bound(lab, accel_driver_version=OLD)) as process:
            read_until(process, text)
            os.killpg(process.pid, signal.SIGKILL)
        lab.node("gpu-2").wait_up()
    run = lab.playbook(*bound(lab, accel_driver_version=OLD))
    assert set(run.states.values()) == {"verified"}, run.out


def test_drift_on_a_host_or_in_the_cluster_stops_an_upgrade_before_it_begins(lab):
    spec = {
        "nodeName": "gpu-2",
        "containers": [{"name": "a", "image": "localhost/lab:1"}],
        "terminationGracePeriodSeconds": 0,
    }
    lab.cluster.api.post("/api/v1/namespaces/default/pods", {"metadata": {"name": "bare"}, "spec": spec})
    page = plan(lab, accel_driver_update="security")
    lab.cluster.api.delete("/api/v1/namespaces/default/pods/bare")
    assert f"driver {OLD} -> {FIXED}" in page and "**blocks**: pod default/bare, on `gpu-2`" in page
    lab.node("gpu-2").write("/proc/sys/vm/swappiness", "60\n")
    assert "sysctl vm.swappiness" in refused(lab, accel_driver_update="security")
    lab.node("gpu-2").write("/proc/sys/vm/swappiness", "5\n")
    teams = [{"name": "vision", "users": ["alice"], "pools": {"all": 1}}]
    assert "ResourceQuota vision/" in refused(lab, accel_driver_update="security", accel_teams=teams)


def test_the_upgrade_as_a_terminal_shows_it(lab):
    command = ["ansible-playbook", "-i", lab.inventory, *bound(lab, accel_driver_update="security")]
    status, live, screen = terminal.watch(command, PROJECT, lab.environment())
    assert (status, [node.state["driver"] for node in lab.nodes]) == (0, [FIXED] * 2), screen
    assert any(re.fullmatch(r"Rolling: 1 of 2 nodes done, about \d+ \w+ left", line) for line in live), live
    assert any(re.match(r"  gpu-2 +\d+ s  drained; applying", line) for line in live), live
    assert "2 of 2 done" in screen and "Rolling" not in screen and len(screen.splitlines()) < 40, screen
