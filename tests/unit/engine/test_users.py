import os
import stat

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.cdi import without_char_link
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._users import accelerator_users


@pytest.mark.parametrize(
    ("name", "opened", "devices", "counts"),
    [
        ("python", "/dev/nvidia3", ["kmsg"], True),
        ("jupyter", "/dev/null", ["nvidia0"], True),
        ("trainer", "/dev/null", ["accel/accel0"], True),
        ("privileged", "/dev/null", ["nvidia0", "kmsg"], False),
        ("web", "/dev/null", ["null"], False),
        ("nvidia-persiste", "/dev/nvidia0", ["kmsg"], False),
    ],
)
def test_a_container_that_was_given_a_gpu_counts_before_it_opens_it(scratch, name, opened, devices, counts):
    scratch.put("/dev/null", "")
    scratch.put("/proc/42/comm", f"{name}\n")
    scratch.put("/proc/42/cgroup", "0::/kubepods.slice/x.scope\n")
    for device in devices:
        scratch.put(f"/proc/42/root/dev/{device}", "")
    (scratch.root / "proc/42/fd").mkdir()
    (scratch.root / "proc/42/fd/3").symlink_to(opened)
    assert accelerator_users(Host(str(scratch.root))) == [{"pid": 42, "name": name, "pod": True}] * counts


def test_a_device_without_its_link_is_found(scratch):
    scratch.put("/dev/char/195:0", "")
    try:
        for minor in (0, 1):
            os.mknod(scratch.root / f"dev/nvidia{minor}", stat.S_IFCHR, os.makedev(195, minor))
    except PermissionError:
        pytest.skip("making a device file needs root")
    assert without_char_link(Host(str(scratch.root))) == ["/dev/nvidia1"]
