"""Which driver version signed modules allow, and which kernel then boots."""

from types import SimpleNamespace

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine import grub, signed_modules
from ansible_collections.accel.fleet.plugins.module_utils._engine.step import Run
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._state import State

RUNNING, NEWER, OLD, NEW = "6.8.0-51-generic", "6.8.0-52-generic", "580.105.08", "580.178.04"
SIGNED = {
    "id": "signed_modules",
    "type": "packages",
    "component": "driver",
    "packages": ["signed-{kernel}"],
    "built_for": "driver",
    "driver_package": "common",
}
AT_WORK = {"common": [f"{OLD}-0ubuntu1"], "headless": [f"{OLD}-0ubuntu1"], f"signed-{RUNNING}": ["1"]}


@pytest.fixture
def settle(scratch):
    """A host that runs one kernel and has a newer. Gives the run, and the version that each package is asked for at."""
    menu = ""
    for kernel in (NEWER, RUNNING):
        scratch.put(f"/boot/vmlinuz-{kernel}", "")
        scratch.put(f"/lib/modules/{kernel}/modules.dep", "")
        menu += f"menuentry 'Linux' 'linux-{kernel}' {{\n linux /boot/vmlinuz-{kernel} ro\n}}\n"
    scratch.put("/boot/grub/grub.cfg", menu)

    def run_with(builds, drivers, installed=None, request="580"):
        """`builds` has, for each kernel, the driver that each version of its signed modules fits."""
        host = Host(str(scratch.root))
        recipe = {"resources": [], "system": {"update_grub": ["update-grub"]}}
        run = Run(host, State(host), recipe, kernels=[RUNNING, grub.next_kernel(host)])
        manager = SimpleNamespace(
            installed=lambda: installed or {},
            available=lambda _names: {"headless": [f"{version}-0ubuntu1" for version in drivers]},
            dependencies=lambda name: {
                build: f"common (<= {driver}-1), common (>= {driver})"
                for build, driver in builds.get(name.removeprefix("signed-"), {}).items()
            },
        )
        driver = {"id": "driver", "packages": ["headless"], "version": request}
        sets = signed_modules.matched(SimpleNamespace(run=run, manager=manager, refresh=lambda: None), [driver, SIGNED])
        signed_modules.BootGuard(run, SIGNED).apply()
        return run, {one["packages"][0]: one.get("version") for one in sets}

    return run_with


def test_the_driver_is_the_one_that_the_kernel_has_modules_of_and_the_newer_kernel_waits(settle):
    run, versions = settle({RUNNING: {"1": OLD}, NEWER: {"2": NEW}}, [OLD, NEW])
    assert versions == {"headless": OLD, f"signed-{RUNNING}": "1"}
    assert grub.next_kernel(run.host) == RUNNING and f"{NEWER} is installed and will not boot" in run.notes[0]


def test_a_waiting_kernel_boots_once_it_can_have_modules_of_the_installed_driver(settle):
    run, _versions = settle({RUNNING: {"1": OLD}}, [NEW], AT_WORK)
    assert grub.next_kernel(run.host) == RUNNING
    run, versions = settle({RUNNING: {"1": OLD}, NEWER: {"2": OLD}}, [NEW], AT_WORK)
    assert versions == {"headless": OLD, f"signed-{RUNNING}": "1", f"signed-{NEWER}": "2"}
    assert grub.next_kernel(run.host) == NEWER and run.notes == []


def test_modules_that_were_built_anew_move_the_driver_only_when_asked(settle):
    builds = {RUNNING: {"1": OLD, "1+1": NEW}, NEWER: {"2": NEW}}
    assert settle(builds, [NEW], AT_WORK)[1] == {"headless": OLD, f"signed-{RUNNING}": "1"}
    assert settle(builds, [NEW], AT_WORK, NEW)[1] == {
        "headless": NEW,
        f"signed-{RUNNING}": "1+1",
        f"signed-{NEWER}": "2",
    }


def test_another_driver_alone_is_refused(settle):
    with pytest.raises(FleetError, match=f"fit only driver {OLD}, and accel_driver_version asks for {NEW}. Kernel and"):
        settle({RUNNING: {"1": OLD}, NEWER: {"2": NEW}}, [NEW], AT_WORK, NEW)


@pytest.mark.parametrize(
    ("path", "text"),
    [(grub.DEFAULTS, f"GRUB_DEFAULT=linux-{NEWER}\n"), ("/boot/grub/grubenv", f"next_entry=linux-{NEWER}\n")],
)
def test_the_sites_own_choice_of_a_kernel_without_modules_is_refused_and_not_overridden(scratch, settle, path, text):
    scratch.put(path, text)
    with pytest.raises(FleetError, match=f"set to boot kernel {NEWER} next.*Do not reboot"):
        settle({RUNNING: {"1": OLD}, NEWER: {"2": NEW}}, [NEW], AT_WORK)
    assert scratch.read(grub.GUARD) is None
