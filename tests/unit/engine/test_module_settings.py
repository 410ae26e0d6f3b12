"""When a change in modprobe.d asks for a reboot."""

import pytest

from tests.unit.engine.running import Running

NOUVEAU = {"type": "kernel_module", "name": "nouveau", "blacklist": True}
NVIDIA = {"type": "kernel_module", "name": "nvidia"}
WITH_OPTION = {**NVIDIA, "options": {"NVreg_CreateImexChannel0": 1}}


def running(scratch, *modules):
    """A host with these modules loaded, of which the first has the GPU."""
    for module in modules:
        scratch.put(f"/sys/module/{module}/refcnt", "0\n")
    device = scratch.put("/sys/bus/pci/devices/0000:18:00.0/vendor", "0x10de\n").parent
    (device / "driver").symlink_to(f"../../drivers/{modules[0]}")
    return Running(scratch)


@pytest.mark.parametrize("loaded", [["nvidia"], ["nvidia", "nouveau"]])
def test_a_host_that_runs_the_right_driver_gets_the_blacklist_and_no_reboot(scratch, loaded):
    host = running(scratch, *loaded)
    assert host.apply(NOUVEAU, NVIDIA, check=True)["needs"] == "none"
    result = host.apply(NOUVEAU, NVIDIA)
    assert (result["needs"], result["verified"]) == ("none", True)
    assert "blacklist nouveau" in scratch.read("/etc/modprobe.d/accel-fleet-tuning.conf")
    assert ["dracut", "-f"] in host.ran


def test_a_blacklisted_module_that_has_the_gpu_needs_a_reboot(scratch):
    assert running(scratch, "nouveau").apply(NOUVEAU)["needs"] == "reboot"


@pytest.mark.parametrize(("in_force", "needs"), [(None, "reboot"), ("0\n", "reboot"), ("1\n", "none")])
def test_an_option_needs_a_reboot_unless_the_loaded_module_shows_it(scratch, in_force, needs):
    if in_force:
        scratch.put("/sys/module/nvidia/parameters/NVreg_CreateImexChannel0", in_force)
    assert running(scratch, "nvidia").apply(NOUVEAU, WITH_OPTION)["needs"] == needs


def test_a_dropped_option_needs_a_reboot(scratch):
    host = running(scratch, "nvidia")
    host.apply(NOUVEAU, WITH_OPTION)
    scratch.put("/proc/sys/kernel/random/boot_id", "second\n")
    assert host.apply(NOUVEAU, NVIDIA)["needs"] == "reboot"
