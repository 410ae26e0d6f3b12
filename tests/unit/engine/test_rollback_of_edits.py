"""What a rollback does to our edits in a file that the site also writes."""

import json

import pytest

CONF = "/etc/engine.conf"
STATE = "/var/lib/accel-fleet/state.json"


def recipe(version, *lines):
    marker = {"type": "file", "id": "marker", "path": "/etc/marker", "content": version}
    edit = {"type": "edit", "id": "conf", "path": CONF, "lines": list(lines), "comment_out": r"runtime ="}
    return marker, edit


@pytest.fixture(autouse=True)
def verified(scratch):
    scratch.put(CONF, "site = 1\n")
    scratch.run(*recipe("1", "runtime = vendor"))


def test_an_edit_that_the_change_brought_is_taken_back(scratch):
    scratch.run(*recipe("2", "runtime = vendor", "new = yes"))
    scratch.run(rollback=True)
    assert (scratch.read("/etc/marker"), scratch.read(CONF)) == ("1", "site = 1\nruntime = vendor\n")


@pytest.mark.parametrize("drifted", ["site = 1\n", "site = 2\n", "site = 1\nruntime = wrong\n"])
@pytest.mark.parametrize("with_the_change", [True, False])
def test_an_edit_that_mended_drift_stays_until_uninstall(scratch, drifted, with_the_change):
    if not with_the_change:
        scratch.run(*recipe("2", "runtime = vendor"))
    scratch.put(CONF, drifted)
    scratch.run(*recipe("2", "runtime = vendor"))
    mended = scratch.read(CONF)

    scratch.run(rollback=True)
    assert (scratch.read("/etc/marker"), scratch.read(CONF)) == ("1", mended)
    assert not scratch.run(rollback=True)["changed"]
    scratch.remove()
    assert "vendor" not in scratch.read(CONF)


@pytest.mark.parametrize(("swappiness", "goes_back_to"), [("1", "1"), ("2", "2")], ids=["takeover", "and-a-change"])
def test_taking_a_host_over_keeps_the_first_releases_rollback_point(scratch, swappiness, goes_back_to):
    def sysctl(value):
        return {"type": "sysctl", "id": "sysctl", "settings": {"vm.swappiness": value}}

    scratch.run(*recipe("2", "runtime = vendor"), sysctl("1"))
    stored = json.loads(scratch.read(STATE))
    stored["good"].pop("recipes", None)
    scratch.put(STATE, json.dumps(stored))

    scratch.run(*recipe("2, as this release writes it", "runtime = vendor"), sysctl(swappiness))
    scratch.run(rollback=True)
    assert scratch.read("/etc/marker") == goes_back_to
