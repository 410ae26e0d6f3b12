"""Paths of ours at which the site has put something that is not a file."""

import os

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _state as state
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

PATH = "/etc/sysctl.d/zz-accel-fleet-tuning.conf"
SYSCTL = {"type": "sysctl", "settings": {"vm.swappiness": "1"}}


def link(scratch, target):
    place = scratch.put(PATH, "")
    place.unlink()
    place.symlink_to(target)
    return place


@pytest.mark.parametrize("resource", [SYSCTL, {"type": "edit", "path": PATH, "lines": ["a"], "create": True}])
@pytest.mark.parametrize(("target", "said"), [("/dev/null", "masked"), ("/etc", "regular"), ("/gone", "regular")])
def test_nothing_is_written_through_a_link_to_anything_but_a_file(scratch, resource, target, said):
    place = link(scratch, target)
    for check in (True, False):
        with pytest.raises(FleetError, match=f"{PATH} is .*{said}") as refusal:
            scratch.run({"type": "file", "id": "first", "path": "/first", "content": ""}, resource, check=check)
        assert target in str(refusal.value)
    assert (scratch.files(), os.readlink(place)) == ({}, target)


def test_a_masked_specification_is_not_generated(scratch):
    link(scratch, "/dev/null")
    with pytest.raises(FleetError, match="masked"):
        scratch.run({"type": "cdi", "path": PATH, "module": "nvidia", "generate": ["nvidia-ctk"]}, check=True)


def test_a_link_to_a_file_is_followed_and_stays(scratch):
    scratch.put("/srv/settings", "")
    place = link(scratch, "/srv/settings")
    scratch.run(SYSCTL)
    assert place.is_symlink()
    assert "vm.swappiness = 1" in scratch.read("/srv/settings")


def test_an_uninstall_leaves_the_mask_and_names_it(scratch):
    scratch.put(PATH, "vm.swappiness = 60\n")
    scratch.run(SYSCTL)
    place = link(scratch, "/dev/null")
    assert "masked" in scratch.remove()["leftovers"][0]
    assert (scratch.files(), os.readlink(place), scratch.read(state.PATH)) == ({}, "/dev/null", None)


def test_a_mask_does_not_stop_a_rollback(scratch):
    for version in "12":
        scratch.run(SYSCTL, {"type": "file", "id": "marker", "path": "/marker", "content": version})
    link(scratch, "/dev/null")
    assert "masked" in scratch.run(rollback=True)["notes"][0]
    assert (scratch.read("/marker"), scratch.read("/dev/null")) == ("1", None)


def test_no_write_replaces_a_special_file(scratch):
    os.mkfifo(scratch.root / "pipe")
    link(scratch, "/pipe")
    with pytest.raises(FleetError, match="not a regular file"):
        Host(str(scratch.root)).write(PATH, b"x")
    assert (scratch.root / "pipe").is_fifo()
