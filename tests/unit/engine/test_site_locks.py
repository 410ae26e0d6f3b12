"""The site's locks: dnf's, planned by the real dnf on a scratch root, and zypper's as zypper 1.14 writes them."""

import shutil

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.dnf import Dnf
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.zypper import Zypper
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host

from tests.lab.repos import rpm
from tests.lab.repos.package import Package, Site

needs_dnf = pytest.mark.skipif(not all(map(shutil.which, ("dnf", "rpmbuild", "createrepo_c"))), reason="needs dnf")

LOCKS = "/etc/dnf/plugins/versionlock.list"
TOOL = {"id": "tool", "type": "packages", "packages": ["tool"], "family": ["tool*"]}
OFFERED = [Package("tool", "1.0-1"), Package("tool", "2.0-1"), Package("shell", "1-1", provides=["/bin/sh"])]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    rpm.build(folder, Site("site.test/locks", "rpm", "cuda", OFFERED), OFFERED)
    return folder


@pytest.fixture
def plan(scratch, repository):
    scratch.put("/etc/yum.repos.d/site.repo", f"[site]\nbaseurl=file://{repository}\ngpgcheck=0\n")

    def make(resource):
        result = scratch.run(resource, check=True, install=True, keep_rollback=False, system={"packages": "dnf"})
        return {row["name"]: row["change"] for row in result["plan"] if row["type"] == "package"}, " ".join(
            result["notes"]
        )

    return make


@needs_dnf
@pytest.mark.parametrize("line", ["tool-0:1.0-1.*", "!tool-0:2.0-1.*", "too*-1.0-*"])
def test_a_locked_out_version_is_refused_with_its_line(plan, scratch, line):
    scratch.put(LOCKS, f"# Added by hand\n{line}\n")
    with pytest.raises(FleetError) as refusal:
        plan({**TOOL, "version": "2.0"})
    assert f"`{line}` in {LOCKS}" in str(refusal.value)


@needs_dnf
def test_the_locked_version_is_taken_where_any_will_do(plan, scratch):
    scratch.put(LOCKS, "tool-0:1.0-1.*\n")
    changes, notes = plan(TOOL)
    assert changes == {"tool": "install 1.0-1"}
    assert LOCKS in notes


@pytest.mark.parametrize(
    ("line", "change", "forbidden"),
    [
        ("tool-3:1.0-1.el9.*", ("tool", "3:1.0-1.el9"), False),
        ("tool-3:1.0-1.el9.*", ("tool", "3:1.0-2.el9"), True),
        ("tool-3:1.0-1.el9.*", ("tool", None), True),
        ("tool-3:1.0-1.el9.*", ("tool-lib", "2-1"), False),
        ("0:tool-1.0-1.x86_64", ("tool", "1.0-1"), False),
        ("tool-4-core-0:4.4-1.*", ("tool-4-core", "4.6-1"), True),
        ("tool-1.*", ("tool", "1.5-1"), False),
        ("tool-1.*", ("tool", "2.0-1"), True),
        ("!tool-0:2.0-1.*", ("tool", None), False),
        ("#tool-0:1.0-1.*", ("tool", "2.0-1"), False),
        ("ours-0:1.0-1.*", ("ours", "2.0-1"), False),
        ("!ours-0:2.0-1.*", ("ours", "2.0-1"), True),
    ],
)
def test_what_a_line_of_dnfs_forbids(scratch, line, change, forbidden):
    scratch.put(LOCKS, f"{line}\n")
    assert bool(Dnf(Host(str(scratch.root)), 0).locks([change], {"ours"})) == forbidden


@pytest.mark.parametrize(
    ("fields", "name", "change", "forbidden"),
    [
        ("type: package", "tool", ("tool", None), True),
        ("type: package", "too*", ("tool", "2-1"), True),
        ("type: package", "tool", ("tool-lib", "2-1"), False),
        ("type: package", "ours", ("ours", "2-1"), False),
        ("type: package\nversion: > 1.2-3", "ours", ("ours", "1.10-1"), True),
        ("type: package\nversion: > 1.2-3", "tool", ("tool", "1.2-3"), False),
        ("type: package\nversion: == 2", "tool", ("tool", "2-7"), True),
        ("type: pattern", "tool", ("tool", "2-1"), False),
        ("repo: baseos\ntype: package", "tool", ("tool", "2-1"), False),
    ],
)
def test_what_a_lock_of_zyppers_forbids(scratch, fields, name, change, forbidden):
    scratch.put("/etc/zypp/locks", f"\n{fields}\nmatch_type: glob\ncase_sensitive: on\nsolvable_name: {name}\n\n")
    assert bool(Zypper(Host(str(scratch.root)), 0).locks([change], {"ours"})) == forbidden
