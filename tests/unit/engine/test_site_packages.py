"""The site's pins, holds and unfinished packages, with the real apt and dpkg on a scratch root."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.apt import Apt
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError

from tests.lab.repos import deb
from tests.lab.repos.package import Package, Site
from tests.unit.engine.vendor import needs_apt

pytestmark = needs_apt

PIN, STATUS = "/etc/apt/preferences.d/site", "/var/lib/dpkg/status"
TOOL = {"id": "tool", "type": "packages", "packages": ["tool"], "family": ["tool*"], "hold": True}
OFFERED = [
    package
    for version in ("1.0-1", "2.0-1")
    for package in (Package("tool", version, [f"tool-lib = {version}"]), Package("tool-lib", version))
]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository") / "flat"
    deb.build(folder, Site("", "flat", "cuda", OFFERED), OFFERED)
    return folder


@pytest.fixture
def plan(scratch, repository, monkeypatch):
    """A function that gives the planned packages and the notes."""
    monkeypatch.setenv("APT_CONFIG", str(scratch.put("/apt.conf", 'APT::Sandbox::User "root";\n')))
    scratch.put("/etc/apt/sources.list", f"deb [trusted=yes] file:{repository} ./\n")
    scratch.put(STATUS, "")

    def make(*resources, **more):
        result = scratch.run(*resources, check=True, install=True, keep_rollback=False, **more)
        changes = {row["name"]: row["change"] for row in result["plan"] if row["type"] == "package"}
        return changes, " ".join(result["notes"])

    return make


def has(scratch, statuses):
    rows = [f"Package: {name}\nVersion: 1.0-1\nArchitecture: all\nStatus: {s}\n" for name, s in statuses.items()]
    scratch.put(STATUS, "\n".join(rows))


def pin(scratch, package, version, priority):
    scratch.put(PIN, f"Package: {package}\nPin: version {version}\nPin-Priority: {priority}\n")


def we_installed(scratch, held):
    record = '"kind": "packages", "scope": "tuning", "pulled": [], "modules": [], "version": "1.0"'
    records = f'"packages:tool": {{{record}, "added": ["tool", "tool-lib"], "requested": ["tool"]}}'
    if held:
        records += ', "hold:tool": {"kind": "hold", "scope": "tuning", "names": ["tool"], "versions": {}}'
    rest = '"commands": [], "restarts": {}, "reboots": {}, "verified": false, "good": null, "rollback": null'
    scratch.put("/var/lib/accel-fleet/state.json", f'{{"format": 1, "records": {{{records}}}, {rest}}}')


@pytest.mark.parametrize("banned", ["tool", "tool-lib", "too*"])
def test_a_banned_package_is_refused_with_its_pin(plan, scratch, banned):
    pin(scratch, banned, "*", -1)
    with pytest.raises(FleetError, match=f"Pin-Priority -1 in {PIN}"):
        plan(TOOL)


def test_a_banned_version_is_passed_over(plan, scratch):
    pin(scratch, "tool*", "2.*", -1)
    changes, notes = plan(TOOL)
    assert changes["tool"] == "install 1.0-1"
    assert PIN in notes


def test_a_pin_of_ours_does_not_hide_the_ban(plan, scratch):
    scratch.put("/etc/apt/preferences.d/accel-fleet-tool", "Package: tool*\nPin: version 2.0*\nPin-Priority: 1001\n")
    pin(scratch, "tool*", "2.*", -1)
    with pytest.raises(FleetError, match=PIN):
        plan({**TOOL, "version": "2.0"})


def test_of_several_files_the_one_with_the_ban_is_named(plan, scratch):
    scratch.put("/etc/apt/preferences", "Package: other\nPin: version *\nPin-Priority: -1\n")
    pin(scratch, "tool", "*", -1)
    with pytest.raises(FleetError, match=f"Pin-Priority -1 in {PIN}. "):
        plan(TOOL)


def test_a_banned_extra_is_left_out(plan, scratch):
    has(scratch, {"tool-lib": "install ok installed"})
    pin(scratch, "tool", "*", -1)
    changes, notes = plan({**TOOL, "packages": ["tool-lib", "tool"], "extras": ["tool"]})
    assert (changes, PIN in notes) == ({}, True)


def test_a_ban_on_something_else_changes_nothing(plan, scratch):
    pin(scratch, "other", "*", -1)
    assert plan(TOOL) == ({"tool": "install 2.0-1", "tool-lib": "install 2.0-1"}, "")


def test_a_pin_that_prefers_another_version_is_named(plan, scratch):
    pin(scratch, "tool", "1.*", 1001)
    assert f"Pin-Priority 1001 in {PIN}" in plan({**TOOL, "version": "2.0"})[1]


@pytest.mark.parametrize("held", ["tool", "tool-lib"])
@pytest.mark.parametrize("resources", [[{**TOOL, "version": "2.0"}], []], ids=["change", "removal"])
def test_the_sites_hold_is_refused_by_name(plan, scratch, held, resources):
    has(scratch, {"tool": "install ok installed", "tool-lib": "install ok installed", held: "hold ok installed"})
    we_installed(scratch, held=False)
    with pytest.raises(FleetError, match=f"apt-mark hold {held}`"):
        plan(*resources)


def test_our_own_hold_stops_nothing(plan, scratch):
    has(scratch, {"tool": "hold ok installed", "tool-lib": "install ok installed"})
    we_installed(scratch, held=True)
    assert plan({**TOOL, "version": "2.0"})[0]["tool"] == "change from 1.0-1 to 2.0-1"


def test_a_held_package_at_the_wanted_version_is_adopted(plan, scratch):
    has(scratch, {"tool": "hold ok installed", "tool-lib": "hold ok installed"})
    assert plan(TOOL) == ({}, "")


@pytest.mark.parametrize("state", ["unpacked", "half-configured"])
def test_someones_unfinished_package_is_named_before_any_change(plan, scratch, state):
    has(scratch, {"site-agent": f"install ok {state}"})
    with pytest.raises(FleetError, match=r"site-agent 1\.0-1.*dpkg --configure"):
        plan(TOOL)


def test_someones_unfinished_package_stops_no_run_that_changes_no_package(plan, scratch):
    has(scratch, {"site-agent": "install ok unpacked", "tool": "install ok installed"})
    assert plan(TOOL)[0] == {}


def test_an_unfinished_package_of_the_set_is_taken_up(plan, scratch):
    has(scratch, {"tool-lib": "install ok unpacked"})
    assert plan({**TOOL, "version": "1.0"})[0]["tool"] == "install 1.0-1"


def test_what_a_failed_transaction_of_ours_left_is_not_someone_elses(plan, scratch, monkeypatch):
    def fail(_manager, _wanted):
        has(scratch, {"tool-lib": "install ok half-configured"})
        raise FleetError("killed")

    # A permanent set has no record that names its packages, and this one has no family that would.
    kernel = {"id": "tool", "type": "packages", "packages": ["tool"], "version": "1.0", "permanent": True}
    monkeypatch.setattr(Apt, "commit", fail)
    with pytest.raises(FleetError, match="killed"):
        scratch.run(kernel, install=True, keep_rollback=False)
    assert plan(kernel)[0]["tool"] == "install 1.0-1"


def test_an_unfinished_kernel_is_planned_and_waits_for_a_drain(plan, scratch):
    has(scratch, {"linux-headers-6.17.0-5-generic": "install ok half-configured"})
    rows = scratch.run(TOOL, check=True, install=True, keep_rollback=False)["plan"]
    assert [row["needs"] for row in rows if row["name"].startswith("linux-headers")] == ["restart"]
