"""The callback and ansible-doc, under the clone's own ansible.cfg. No host here is ever changed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import terminal
from tests.lab import PROJECT

TOOLS = Path(sys.executable).parent
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("ANSIBLE_")}
REFUSED = ["playbooks/nodes.yml", "--check", "-e", "accel_intent=inferense"]


@pytest.fixture
def command(tmp_path):
    (tmp_path / "hosts").write_text("[accel_nodes]\ngpu-[1:8] ansible_connection=local ansible_become=false\n")
    return [TOOLS / "ansible-playbook", "-i", tmp_path / "hosts"]


def run(*command, **env):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=PROJECT, env=ENVIRONMENT | env, text=True, **streams).stdout


def test_a_failure_begins_with_its_cause_which_is_said_once(command):
    out = run(*command, *REFUSED)
    before_table = out.partition("NAME ")[0].strip().splitlines()
    assert "failed: accel_intent is 'inferense'" in before_table[1] and len(before_table) == 6
    assert not any(noise in out for noise in ("\x1b", "\x1e", "TASK [", "summary.yml"))
    assert terminal.watch([*command, *REFUSED], PROJECT, ENVIRONMENT)[2].count("inferense") == 2


def test_the_default_callback_has_the_cause_before_any_excerpt(command):
    out = run(*command, *REFUSED, ANSIBLE_STDOUT_CALLBACK="default")
    assert "Find what differs on each host" in out and "\x1e" not in out
    assert "inferense" in out.partition("summary.yml")[0]


def test_ones_own_play_looks_as_it_does_by_default(command, tmp_path):
    tasks = [{"name": "Greet", "debug": {"msg": "{{ item }}"}, "loop": ["hello"]}]
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "gpu-1", "gather_facts": False, "tasks": tasks}]))
    out = run(*command, tmp_path / "own.yml")
    assert "msg: hello" in out and out == run(*command, tmp_path / "own.yml", ANSIBLE_STDOUT_CALLBACK="default")


def test_ansible_doc_has_the_variables_under_the_role_and_marks_what_is_internal():
    role = json.loads(run(TOOLS / "ansible-doc", "--json", "-t", "role", "accel.fleet.accel_node"))
    assert {"accel_driver_version", "accel_reboot"} <= role["accel.fleet.accel_node"]["entry_points"]["main"][
        "options"
    ].keys()
    options = json.loads(run(TOOLS / "ansible-doc", "--json", "accel.fleet.accel_apply"))["accel.fleet.accel_apply"][
        "doc"
    ]["options"]
    assert all("Internal" in str(options[name]["description"]) for name in ("recipe", "contents", "slurm_only"))


@pytest.mark.parametrize("callback", ["accel.fleet.progress", "default"])
def test_a_pipe_gets_each_line_while_its_play_still_runs(command, tmp_path, callback):
    """The second host ends only once the first one's line has been read. No fork, which flushes, comes between."""
    wait = f"until test {{{{ inventory_hostname }}}} = gpu-1 -o -e {tmp_path}/read; do sleep 0.1; done"
    tasks = [
        {"accel.fleet.accel_rollout": {"step": "table"}},
        {"raw": f"timeout 20 sh -c 'sleep 1; {wait}'"},
    ]
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "gpu-1,gpu-2", "gather_facts": False, "tasks": tasks}]))
    env = ENVIRONMENT | {"ANSIBLE_STDOUT_CALLBACK": callback, "PYTHONUNBUFFERED": ""}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    lines = []
    with subprocess.Popen([*command, tmp_path / "own.yml"], cwd=PROJECT, env=env, text=True, **streams) as process:
        for line in process.stdout:
            lines.append(line)
            if "changed: [gpu-1]" in line:
                (tmp_path / "read").touch()
    assert process.returncode == 0, "".join(lines)
