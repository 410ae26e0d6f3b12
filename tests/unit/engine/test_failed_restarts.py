"""What is put back when a program refuses a new file, or a unit does not start with it."""

import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils import _state as state
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import sha256

from tests.unit.engine.running import Running

CONFIG = "/etc/engine.toml"
THEIRS, OURS, LATER = "[site]\na = 1\n", "[vendor]\nb = 1\n", "[later]\nslip = 1\n"


@pytest.fixture
def host(scratch):
    """A host whose unit has yet to read our edit."""
    scratch.put(CONFIG, THEIRS)
    host = Running(scratch)
    assert host.apply(edit(host, THEIRS + OURS))["needs"] == "restart"
    return host


def edit(host, content=None, **more):
    now = host.read(CONFIG)
    resource = {"type": "edit", "path": CONFIG, "content": content or now, "sha256": sha256(now)}
    return {**resource, "restart": "engine.service", **more}


def as_the_first_release_wrote_it(scratch):
    stored = json.loads(scratch.read(state.PATH))
    debt = stored["restarts"]["engine.service"]
    stored["restarts"]["engine.service"] = {key: debt[key] for key in ("component", "invocation", "files")}
    scratch.put(state.PATH, json.dumps(stored))


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(("culprit", "outcome"), [("slip", "still does not start"), ("vendor", "runs again")])
def test_the_sites_edits_survive_a_failed_restart(host, scratch, culprit, outcome, released):
    if released:
        as_the_first_release_wrote_it(scratch)
    scratch.put(CONFIG, THEIRS + OURS + LATER)
    host.starts = lambda: culprit not in scratch.read(CONFIG)
    with pytest.raises(FleetError, match=outcome) as failure:
        host.apply(edit(host), restart=True)
    assert scratch.read(CONFIG) == THEIRS + LATER
    assert f"Someone else has edited {CONFIG}" in str(failure.value)


def test_an_edit_of_the_sites_between_two_of_ours_survives(host, scratch):
    scratch.put(CONFIG, THEIRS + OURS + LATER)
    host.starts = lambda: "vendor" not in scratch.read(CONFIG)
    with pytest.raises(FleetError, match="runs again"):
        host.apply(edit(host, THEIRS + OURS + "c = 1\n" + LATER), restart=True)
    assert scratch.read(CONFIG) == THEIRS + LATER


def test_a_file_that_does_not_parse_is_left_as_the_site_wrote_it(host, scratch):
    scratch.put(CONFIG, f"{THEIRS}{OURS}[later\n")
    host.starts = lambda: False
    with pytest.raises(FleetError, match="still does not start"):
        host.apply(edit(host), restart=True)
    assert scratch.read(CONFIG) == f"{THEIRS}{OURS}[later\n"


def test_a_file_that_only_we_changed_is_put_back(host, scratch):
    host.starts = lambda: scratch.read(CONFIG) == THEIRS
    with pytest.raises(FleetError, match=f"The earlier {CONFIG} is back, and it runs again"):
        host.apply(edit(host), restart=True)
    assert scratch.read(CONFIG) == THEIRS


def test_a_unit_is_not_restarted_into_a_file_that_its_program_refuses(host, scratch):
    scratch.put(CONFIG, THEIRS + OURS + LATER)
    host.accepts = lambda: False
    with pytest.raises(FleetError, match="engine check"):
        host.apply(edit(host, validate=["engine", "check"]), restart=True)
    assert (host.restarts, scratch.read(CONFIG)) == (0, THEIRS + OURS + LATER)


def test_nor_is_it_restarted_by_an_undo(host, scratch):
    host.apply(edit(host, THEIRS + OURS + "c = 1\n", validate=["engine", "check"]), restart=True)
    scratch.put(CONFIG, scratch.read(CONFIG) + LATER)
    host.accepts = lambda: False
    with pytest.raises(FleetError, match="was not restarted"):
        host.apply(absent=True, restart=True)
    assert (host.restarts, scratch.read(CONFIG)) == (1, THEIRS + LATER)


def test_a_file_that_the_undo_removed_is_not_checked(scratch):
    host = Running(scratch)
    host.accepts = lambda: host.exists(CONFIG)
    host.apply(edit(host, OURS, validate=["engine", "check", CONFIG]), restart=True)
    assert host.apply(absent=True, restart=True)["verified"]
    assert (host.restarts, scratch.read(CONFIG)) == (2, None)


@pytest.mark.parametrize("kind", ["edit", "file"])
def test_an_undo_that_was_put_back_is_still_to_do(scratch, kind):
    scratch.put(CONFIG, THEIRS)
    host = Running(scratch)
    host.apply(edit(host, THEIRS + OURS, type=kind), restart=True)
    host.starts = lambda: "vendor" in scratch.read(CONFIG)
    with pytest.raises(FleetError, match="runs again"):
        host.apply(absent=True, restart=True)
    host.starts = lambda: True
    assert host.apply(absent=True, restart=True)["verified"]
    assert scratch.read(CONFIG) == THEIRS


def test_a_refused_edit_does_not_erase_the_record_of_an_earlier_one(host, scratch):
    scratch.put(CONFIG, THEIRS + OURS + LATER)
    host.accepts = lambda: False
    with pytest.raises(FleetError, match="refuses the new"):
        host.apply(edit(host, THEIRS + OURS + "c = 1\n" + LATER, validate=["engine", "check"]))
    host.apply(absent=True)
    assert scratch.read(CONFIG) == THEIRS + LATER
