"""Our entries for apt live beside those that the vendors' guides write."""

import subprocess

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.apt import Apt
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings
from ansible_collections.accel.fleet.plugins.plugin_utils._recipe.resolve import resolve

from tests.lab.repos.vendor_sources import cuda_keyring, guide_entry
from tests.unit.engine.vendor import needs_apt, plan, public, publish
from tests.unit.recipe.machines import CONNECTX, facts

pytestmark = needs_apt


def read_by_apt(root):
    """apt's complaints about the sources beneath a root."""
    (root / "var/lib/apt/lists/partial").mkdir(parents=True, exist_ok=True)
    done = subprocess.run(["apt-get", f"-oDir={root}", "update", "--print-uris"], capture_output=True, text=True)
    assert done.returncode or "InRelease" in done.stdout
    return [line for line in done.stderr.splitlines() if "onflicting" in line or "multiple times" in line]


@pytest.mark.parametrize("mirror", [None, "http://mirror.example.com:8080/vendors"], ids=["direct", "mirror"])
@pytest.mark.parametrize(("model", "count"), [("h100", 3), ("mi300x", 3), ("gaudi3", 2)])
def test_each_vendors_own_entry_may_come_after_ours(scratch, model, count, mirror):
    recipe = resolve(facts(model=model, nics=CONNECTX), Settings(mirror=mirror))
    repositories = [resource for resource in recipe["resources"] if resource["type"] == "repository"]
    assert len(repositories) == count
    apt = Apt(Host(str(scratch.root)), 0)
    for repository in repositories:
        scratch.put(*apt.source(repository, apt.key_path(repository["id"])))
        if repository["id"] == "cuda":
            for path, text in cuda_keyring(repository["url"]).files.items():
                scratch.put(path, text)
        else:
            scratch.put(*guide_entry(repository["url"], repository.get("suite", "/")))
    assert read_by_apt(scratch.root) == []


def test_the_plan_gets_past_an_earlier_releases_entry_that_broke_apt(scratch, vendor):
    publish(vendor.folder)
    # apt's own user can't read a key beneath the scratch root.
    keys = {"accel-fleet-vendor": "/etc/apt/keyrings/accel-fleet-vendor.gpg", "own": "/vendor.gpg trusted=yes"}
    for name, key in keys.items():
        scratch.put(f"/etc/apt/sources.list.d/{name}.list", f"deb [signed-by={key}] {vendor.url}/x86_64/ /\n")
    assert read_by_apt(scratch.root)
    assert "install 1.0-1" in [row["change"] for row in plan(scratch, vendor.url)["plan"]]


def test_a_repository_that_cannot_be_read_is_named_by_its_plain_address(scratch, vendor):
    (vendor.folder / "vendor.pub").write_bytes(public("cuda"))
    with pytest.raises(FleetError, match=f"Could not read the repository {vendor.url}/x86_64/: "):
        plan(scratch, vendor.url)
