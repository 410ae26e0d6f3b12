"""Restarts and reboots that wait, on a scratch root that answers as a running machine does."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.converge import converge
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output

UNIT = "containerd.service"
EARLIER = {"id": "earlier", "type": "file", "path": "/etc/earlier", "content": "1\n"}
LIMIT = {"id": "memlock", "type": "limit", "unit": UNIT, "limit": "MEMLOCK", "value": "infinity", "defer": True}
AT_BOOT = {"id": "unit", "type": "file", "path": "/etc/at-boot", "content": "1\n", "reboot": True, "defer": True}


class Running(Host):
    """Its one unit runs with a low limit. systemd has not read any drop-in."""

    def __init__(self, scratch):
        super().__init__(str(scratch.root))
        files = Host(str(scratch.root))
        self.live, self.path, self.glob, self.resolve = True, files.path, files.glob, files.resolve
        self.invocation = "first"
        scratch.put("/var/lib/keep", "")
        scratch.put("/proc/sys/kernel/random/boot_id", "first\n")
        scratch.put("/proc/7/limits", "Max locked memory  8388608  8388608  bytes\n")

    def _start(self, argv, timeout, env, *_limits):
        assert argv[:2] == ("systemctl", "show"), argv
        return Output(0, f"ActiveState=active\nInvocationID={self.invocation}\nMainPID=7\nNeedDaemonReload=yes\n", "")

    def apply(self, *resources, check=False):
        recipe = {
            "resources": [{"component": "rdma", **resource} for resource in resources],
            "scopes": ["rdma"],
            "system": {"packages": "apt"},
            "lock_seconds": 0,
            "install": False,
            "kernel": "6.8.0-51-generic",
        }
        return converge(self, recipe, check_mode=check, safe=True, restart=False)


@pytest.fixture
def host(scratch):
    return Running(scratch)


@pytest.mark.parametrize("resource", [LIMIT, AT_BOOT], ids=["restart", "reboot"])
def test_a_verified_host_gets_the_file_and_a_note_and_is_not_disrupted(host, resource):
    host.apply(EARLIER)
    assert host.apply(EARLIER, resource, check=True)["needs"] == "none"
    for changed in (True, False):
        result = host.apply(EARLIER, resource)
        assert (result["changed"], result["needs"], result["verified"]) == (changed, "none", True)
        assert "at the next boot" in result["notes"][0]


@pytest.mark.parametrize(("resource", "needs"), [(LIMIT, "restart"), (AT_BOOT, "reboot")])
def test_a_new_host_is_not_verified_until_the_file_is_in_force(host, resource, needs):
    result = host.apply(resource)
    assert (result["needs"], result["verified"]) == (needs, False)


def test_a_restart_that_cannot_wait_is_not_hidden_by_one_that_can(host):
    host.apply(EARLIER)
    host.apply(EARLIER, LIMIT)
    assert host.apply({**EARLIER, "content": "2\n", "restart": UNIT}, LIMIT)["needs"] == "restart"


def test_a_restart_that_is_due_stays_due(host):
    host.apply(EARLIER)
    urgent = {**EARLIER, "content": "2\n", "restart": UNIT}
    host.apply(urgent)
    assert host.apply(urgent, LIMIT)["needs"] == "restart"


def test_a_restart_without_a_reload_still_asks_for_nothing(host):
    host.apply(EARLIER)
    host.apply(EARLIER, LIMIT)
    host.invocation = "second"
    result = host.apply(EARLIER, LIMIT)
    assert (result["needs"], result["verified"]) == ("none", True)
    assert "8388608, not unlimited, until the next boot" in result["notes"][0]


def test_the_note_ends_with_the_boot(host, scratch):
    host.apply(EARLIER)
    host.apply(EARLIER, AT_BOOT)
    scratch.put("/proc/sys/kernel/random/boot_id", "second\n")
    assert host.apply(EARLIER, AT_BOOT)["notes"] == []
