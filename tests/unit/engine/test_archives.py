"""An installer's archive is checked before each use, with the programs that the host has."""

import hashlib
import os
import shutil

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine import installers
from ansible_collections.accel.fleet.plugins.module_utils._engine.step import Run
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._state import State

from tests.lab.repos.signing import fingerprint, sign
from tests.unit.engine.vendor import public

pytestmark = pytest.mark.skipif(not shutil.which("gpg"), reason="needs gpg")
ARCHIVE = b"an installer"
SUM = hashlib.sha256(ARCHIVE).hexdigest()


@pytest.fixture
def staged(tmp_path, monkeypatch):
    """Where the archive is staged."""
    monkeypatch.setattr(f"{installers.__package__}.archives._FOLDER", str(tmp_path / "installers"))
    return tmp_path / "installers/a.tar.gz"


@pytest.fixture
def installer(scratch, vendor, staged):
    (vendor.folder / "a.tar.gz").write_bytes(ARCHIVE)
    (vendor.folder / "a.key").write_bytes(public("efa"))
    sign("efa", vendor.folder / "a.tar.gz", vendor.folder / "a.tar.gz.sig", "--detach-sign")

    def step(signed=False, pins=None, **more):
        resource = {"component": "rdma", "file": "a.tar.gz", "url": f"{vendor.url}/a.tar.gz", **more}
        if signed:
            resource["signing_key"] = f"{vendor.url}/a.key"
        host = Host(str(scratch.root))
        return installers.VendorInstaller(Run(host, State(host), {"pins": pins or {}}), resource, "rdma")

    return step


@pytest.mark.parametrize("phase", ["stage", "dry_run"])
def test_a_sum_that_is_set_after_staging_is_checked(installer, staged, phase):
    installer().stage()
    with pytest.raises(FleetError, match=f"has SHA-256 {SUM}, not 000"):
        getattr(installer(sha256="0" * 64), phase)()
    assert os.listdir(staged.parent) == [staged.name]


@pytest.mark.parametrize("check", [{"sha256": SUM}, {"signed": True}], ids=["sum", "signature"])
def test_a_staged_archive_that_was_damaged_is_fetched_again(installer, staged, check):
    installer(**check).stage()
    staged.write_bytes(b"half")
    installer(**check).stage()
    assert staged.read_bytes() == ARCHIVE


def test_a_sound_staged_archive_needs_no_network(installer, staged, vendor):
    installer(signed=True).stage()
    for file in vendor.folder.iterdir():
        file.unlink()
    installer(signed=True, sha256=SUM).stage()
    assert staged.read_bytes() == ARCHIVE


@pytest.mark.parametrize("phase", ["stage", "dry_run"])
def test_the_archives_key_must_be_the_pinned_one(installer, phase):
    with pytest.raises(FleetError, match="came over plain HTTP"):
        getattr(installer(signed=True, pins={"a.key": [fingerprint("amd")]}), phase)()


@pytest.mark.parametrize("program", ["gpgv", "gpg"])
def test_either_verifier_alone_tells_a_good_signature_from_a_bad_one(installer, scratch, vendor, staged, program):
    scratch.put(f"/usr/bin/{program}", "").chmod(0o755)
    installer(signed=True).stage()
    staged.unlink()
    (vendor.folder / "a.tar.gz").write_bytes(b"another installer")
    with pytest.raises(FleetError, match=f"verify the signature.* {program}: BAD signature"):
        installer(signed=True).stage()
    assert not staged.exists()
