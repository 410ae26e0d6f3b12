"""accel-fleet-check as a file, and what becomes of its verdict."""

import subprocess
import sys
from pathlib import Path

from ansible_collections.accel.fleet.plugins.module_utils._engine.converge import converge
from ansible_collections.accel.fleet.plugins.module_utils._health.findings import finding, status_of
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._program import CHECK, digest_of
from ansible_collections.accel.fleet.plugins.module_utils._watch import publish
from ansible_collections.accel.fleet.plugins.module_utils._watch_files import FEATURES
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.fleet import machines
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.nodes import observe
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.programs import ProgramSources
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.watch import watch_resources

from tests.unit.health.fleets import host, snapshot
from tests.unit.health.helpers import node

SETTINGS = {"interval": 60, "textfile": "/var/lib/metrics/accel-fleet.prom", "ignore": ["a'b\n"]}


def install(root, settings=SETTINGS, **more):
    machine = Host(str(root))
    program = watch_resources(settings, digest_of(machine, CHECK))[:1]
    recipe = {
        "resources": program,
        "scopes": ["watch"],
        "system": {"packages": "apt"},
        "install": False,
        "kernel": "6.8",
        **more,
    }
    return converge(machine, {"lock_seconds": 0, **recipe}, check_mode=False, safe=False, restart=False)["changed"]


def test_the_file_has_every_module_that_it_imports_and_needs_only_python(tmp_path):
    install(tmp_path)
    program = tmp_path / CHECK[1:]
    names = [
        name[:-3].replace("/", ".")
        for name in ProgramSources("_watch/check.py", SETTINGS).sources
        if not name.endswith("__.py")
    ]
    code = f"import sys; sys.path.insert(0, {str(program)!r}); import {', '.join(names)}"
    subprocess.run([sys.executable, "-IS", "-c", code], check=True)
    done = subprocess.run([sys.executable, "-IS", program, "--jsno"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.startswith("usage: accel-fleet-check")


def test_it_is_written_again_only_when_it_is_damaged_or_its_settings_change_and_goes_with_its_files(tmp_path):
    assert install(tmp_path) and not install(tmp_path)
    with open(tmp_path / CHECK[1:], "ab") as file:
        file.write(b"!")
    assert install(tmp_path) and install(tmp_path, {**SETTINGS, "interval": 30})
    Host(str(tmp_path)).write(SETTINGS["textfile"], b"")
    install(tmp_path, resources=[])
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["state.json"]


def test_its_label_fails_a_node_unless_ssh_has_looked_since(tmp_path):
    (tmp_path / FEATURES[1:]).parent.mkdir(parents=True)
    found = finding("xid-79", "failed", "Xid 79", "a line", "Reboot.", 'odd"device')
    verdict = {"status": "failed", "findings": [found], "counts": {}, "counters": {"time": 0}}
    assert publish.everywhere(Host(str(tmp_path)), SETTINGS, verdict) == []
    expiry, *lines = Path(tmp_path / FEATURES[1:]).read_text().splitlines()
    assert (
        expiry.startswith("# +expiry-time=")
        and r'device="odd\"device"' in (tmp_path / SETTINGS["textfile"][1:]).read_text()
    )
    labelled = node("a", labels=dict(line.split("=") for line in lines))
    assert status_of(observe(labelled)["findings"]) == "failed"
    assert machines(snapshot({"a": host(tmp_path, "a")}, [labelled]))[0].state == "healthy"
