"""AMD's toolkit, whose install script needs amdgpu, and the path of its runtime."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

from tests.unit.engines.helpers import DAEMON
from tests.unit.recipe.machines import facts

DOCKER = {"name": "docker", "unit": "docker.service", "config": DAEMON, "version": "27.0.0"}
FORMER = "/usr/bin/amd-container-runtime"


def resources(system="ubuntu-24.04", files=None, **settings):
    recipe = resolve(facts(system, "mi300x", engine=DOCKER), Settings(**settings), files)
    return {resource["id"]: resource for resource in recipe["resources"]}


@pytest.mark.parametrize(("system", "folder"), [("ubuntu-24.04", "/usr/local/bin"), ("rhel-9", "/usr/bin")])
def test_the_runtime_is_registered_where_each_packaging_puts_it(system, folder):
    assert resources(system)["engine"]["binary"] == f"{folder}/amd-container-runtime"


@pytest.mark.parametrize(("version", "module"), [(None, "amdgpu"), ("1", "amdgpu"), ("1.2", "amdgpu"), ("1.1.1", None)])
def test_only_a_toolkit_before_1_2_does_without_the_module(version, module):
    assert resources(toolkit_version=version)["toolkit"].get("after_module") == module


def test_an_image_gets_the_toolkit_once_it_is_booted(scratch):
    result = scratch.run({**resources()["toolkit"], "component": "tuning"}, install=True)
    assert result["plan"] == [] and "first run on the booted machine" in result["notes"][0]


def test_a_change_that_the_script_would_fail_is_refused(scratch):
    scratch.put(
        "/var/lib/dpkg/status", "Package: amd-container-toolkit\nStatus: install ok installed\nVersion: 1.2.0\n"
    )
    with pytest.raises(FleetError, match="only be installed while the module amdgpu is loaded"):
        scratch.run({**resources(toolkit_version="1.3.0")["toolkit"], "component": "tuning"}, install=True)


def test_the_sites_own_link_at_the_former_path_is_not_written_through(scratch):
    program = scratch.put("/usr/local/bin/amd-container-runtime", "AMD's program")
    (scratch.root / "usr/bin").mkdir()
    (scratch.root / FORMER[1:]).symlink_to("/usr/local/bin/amd-container-runtime")
    script = resources(files={DAEMON: f'{{"runtimes": {{"amd": {{"path": "{FORMER}"}}}}}}'})[FORMER]
    assert not scratch.run(script)["changed"]
    assert program.read_text() == "AMD's program"
