"""The lock that keeps two runs off one machine."""

import fcntl
import os

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _state as state
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

from tests.unit.engine.running import Running


@pytest.fixture(params=["running", "image"])
def host(request, scratch, monkeypatch):
    monkeypatch.setattr(state, "_LOCK_SECONDS", 1)
    monkeypatch.setattr(state.time, "sleep", lambda _seconds: None)
    return Running(scratch) if request.param == "running" else Host(str(scratch.root))


def test_locks_on_all_that_others_can_open_stall_no_run(host, scratch, request):
    with state.locked(host, shared=False):
        public = [path for path in [scratch.root, *scratch.root.rglob("*")] if path.is_dir()]
        private = list(scratch.root.rglob("*lock"))
        assert [path.stat().st_mode & 0o777 for path in private] == [0o600]
    for path in public:
        descriptor = os.open(path, os.O_RDONLY)
        request.addfinalizer(lambda descriptor=descriptor: os.close(descriptor))
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    with state.locked(host, shared=False):
        assert private[0].exists()


@pytest.mark.parametrize("shared", [True, False])
def test_a_second_run_waits_for_the_first(host, shared):
    with state.locked(host, shared=False), pytest.raises(FleetError, match=r"Another accel\.fleet run"):
        state.locked(host, shared=shared).__enter__()


def test_no_file_is_left_and_check_mode_makes_none(host, scratch):
    before = scratch.files()
    with state.locked(host, shared=True):
        assert scratch.files() == before
    with state.locked(host, shared=False):
        pass
    assert scratch.files() == before
