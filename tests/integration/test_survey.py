"""The table, the report and the mirror's list, for a host on which Ansible can't even start a task."""

import json
import os
import re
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
    def playbook(name, *arguments, inventory=INVENTORY):
        (tmp_path / "hosts").write_text(inventory)
        argv = ["ansible-playbook", "-i", "hosts", PROJECT / f"playbooks/{name}.yml", *arguments]
        env = {**os.environ, "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg")}
        return subprocess.run(argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return playbook


def test_the_table_has_a_row_for_a_later_host_that_cannot_start(run):
    done = run("nodes", "--check")
    table = done.stdout.partition("NAME ")[2]
    rows = re.findall(r"(?m)^(\S+)  .*  failed  ", table)
    assert (done.returncode, rows) == (2, ["first", "undefined"]), done.stdout
    assert "nosuch" in table


def test_the_report_gives_each_hosts_cause(run, tmp_path):
    assert run("report").returncode == 0
    hosts = json.loads((tmp_path / "reports/snapshot.json").read_text())["hosts"]
    assert "'nosuch' is undefined" in hosts["undefined"]["error"] and "soon" in hosts["first"]["error"]


def test_the_mirrors_list_gives_it_too(run):
    done = run("mirror")
    assert done.returncode == 2 and "'nosuch' is undefined" in done.stdout.partition("The list is not complete.")[2]


@pytest.mark.parametrize("group", ["accel_nodes", "accel_clusters"])
def test_the_files_are_written_when_the_first_host_has_no_address(run, tmp_path, group):
    inventory = f'[{group}]\nfirst ansible_host="{{{{ nope }}}}"\n'
    done = run("report", "-e", "accel_quarantine=true", inventory=inventory)
    assert "Report: " in done.stdout and "'nope' is undefined" in (tmp_path / "reports/report.json").read_text()
    done = run("mirror", inventory=inventory)
    assert "The list is not complete." in done.stdout and list((tmp_path / "reports/mirror").iterdir())


def test_a_quarantine_that_the_limit_rules_out_is_named(run, tmp_path):
    inventory = f"{INVENTORY}[accel_clusters]\nlab\n"
    done = run("report", "--limit", "first", "-e", "accel_quarantine=true", inventory=inventory)
    assert done.returncode == 0 and "Not done: no taint was changed" in done.stdout
    assert "--limit" in json.loads((tmp_path / "reports/report.json").read_text())["not_done"][0]


def test_validate_fails_with_the_cause_of_a_host_that_it_could_not_test(run):
    done = run("validate", "-e", "accel_validate_nodes=undefined")
    verdict = done.stdout.partition("Set the hosts' exit status")[2]
    assert done.returncode == 2 and "'nosuch' is undefined" in verdict, done.stdout
