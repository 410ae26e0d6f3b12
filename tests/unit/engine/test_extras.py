"""Packages that a host works without, planned by the real apt on a scratch root."""

import shutil

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError

from tests.lab.repos.package import Package

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")

CORE, PLUGIN = Package("tool-core", "4.4-1"), Package("tool-plugin", "4.4-1", ["tool-core (= 4.4-1)"])
NEWER = [Package("tool-core", "4.6-1"), Package("tool-plugin", "4.6-1", ["tool-core (= 4.6-1)"])]
TOOL = {"type": "packages", "packages": ["tool-core", "tool-plugin"], "family": ["tool-*"], "extras": ["*-plugin"]}
IMAGE = Package("linux-image-generic", "6.8.0-51.52")
HEADERS = {"type": "packages", "packages": ["linux-headers-generic"], "extras": ["*"], "follows": IMAGE.name}


def stanza(package):
    depends = f"Depends: {', '.join(package.depends)}\n" if package.depends else ""
    return f"Package: {package.name}\nVersion: {package.version}\nArchitecture: all\n{depends}"


@pytest.fixture
def plan(scratch, monkeypatch):
    """A function that gives the planned packages and the notes, on a host with those packages and that repository."""
    # apt's own user may not enter the test's folder.
    monkeypatch.setenv("APT_CONFIG", str(scratch.put("/apt.conf", 'APT::Sandbox::User "root";\n')))

    def make(installed, offered, *resources):
        status = [f"{stanza(package)}Status: install ok installed\n" for package in installed]
        scratch.put("/var/lib/dpkg/status", "\n".join(status))
        index = [f"{stanza(package)}Filename: {package.name}.deb\nSize: 1\n" for package in offered]
        folder = scratch.put("/repository/Packages", "\n".join(index)).parent
        scratch.put("/etc/apt/sources.list", f"deb [trusted=yes] file:{folder} ./\n")
        result = scratch.run(*resources, check=True, install=True, keep_rollback=False)
        changes = {row["name"]: row["change"] for row in result["plan"] if row["type"] == "package"}
        return changes, " ".join(result["notes"])

    return make


def test_an_extra_joins_at_the_installed_version(plan):
    assert plan([CORE], [CORE, PLUGIN, *NEWER], TOOL) == ({"tool-plugin": "install 4.4-1"}, "")


@pytest.mark.parametrize("installed", [[], [CORE]], ids=["bare", "installed"])
def test_a_mirror_without_the_extra_serves_as_before(plan, installed):
    changes, notes = plan(installed, [CORE], TOOL)
    assert changes == ({} if installed else {"tool-core": "install 4.4-1"})
    assert "tool-plugin is left as it is: no repository has" in notes


def test_a_member_that_is_no_extra_is_still_refused(plan):
    with pytest.raises(FleetError, match="No repository of this host has tool-core"):
        plan([], [PLUGIN], TOOL)


def test_an_extra_alone_replaces_nothing(plan):
    plugin = Package("tool-plugin", "4.4-1", ["libc (>= 2)"])
    changes, notes = plan([CORE, Package("libc", "1-1")], [plugin, Package("libc", "2-1")], TOOL)
    assert changes == {} and "it would replace other packages" in notes


def test_an_extra_at_another_version_waits_for_its_set(plan):
    plugins = [Package("tool-plugin", version) for version in ("4.4-1", "4.5-1", "4.6-1")]
    offered, installed = [CORE, Package("tool-core", "4.5-1"), *plugins], [CORE, plugins[2]]
    changes, notes = plan(installed, offered, TOOL)
    assert changes == {} and "tool-plugin is left as it is" in notes
    changes, _ = plan(installed, offered, {**TOOL, "version": "4.5"})
    assert changes["tool-plugin"] == "change from 4.6-1 to 4.5-1"


def test_a_relative_that_any_version_satisfies_comes_at_the_sets(plan):
    helpers = [Package("tool-helper", version) for version in ("4.4-1", "4.6-1")]
    offered = [Package("tool-core", "4.4-1", ["tool-helper"]), *helpers]
    changes, _ = plan([], offered, {**TOOL, "packages": ["tool-core"]})
    assert changes["tool-helper"] == "install 4.4-1"


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        (["6.8.0-51.52", "6.8.0-52.53"], "install 6.8.0-51.52"),
        (["6.8.0-52.53", "6.17.0-9.9"], "install 6.8.0-52.53"),
        (["6.17.0-9.9"], None),
    ],
)
def test_headers_follow_the_kernels_metapackage_within_its_series(plan, versions, expected):
    changes, _ = plan([IMAGE], [Package("linux-headers-generic", version) for version in versions], HEADERS)
    assert changes.get("linux-headers-generic") == expected


def test_headers_that_would_bring_a_kernel_are_done_without(plan):
    kernel = Package("linux-image-6.8.0-52-generic", "6.8.0-52.53")
    changes, notes = plan([IMAGE], [Package("linux-headers-generic", kernel.version, [kernel.name]), kernel], HEADERS)
    assert changes == {} and "another kernel" in notes
