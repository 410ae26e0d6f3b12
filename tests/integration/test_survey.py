"""The report and the mirror's list, for a host on which Ansible can't even start a task."""

import json
import os
import subprocess

import pytest

from tests.lab import PROJECT

INVENTORY = """[accel_nodes]
first accel_health_timeout=soon accel_reboot=soon
undefined ansible_port="{{ nosuch }}"
[accel_nodes:vars]
ansible_connection=local
ansible_become=false
"""


@pytest.fixture
def run(tmp_path):
    def playbook(name):
        (tmp_path / "hosts").write_text(INVENTORY)
        argv = ["ansible-playbook", "-i", "hosts", PROJECT / f"playbooks/{name}.yml"]
        env = {**os.environ, "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg")}
        return subprocess.run(argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return playbook


def test_the_report_gives_each_hosts_cause(run, tmp_path):
    assert run("report").returncode == 0
    hosts = json.loads((tmp_path / "reports/snapshot.json").read_text())["hosts"]
    assert "'nosuch' is undefined" in hosts["undefined"]["error"] and "soon" in hosts["first"]["error"]


def test_the_mirrors_list_gives_it_too(run):
    done = run("mirror")
    assert done.returncode == 2 and "'nosuch' is undefined" in done.stdout.partition("The list is not complete.")[2]
