"""Which signing keys reach a host's package manager."""

import shutil
import subprocess

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.index import opened
from ansible_collections.accel.fleet.plugins.module_utils._engine.step import Run
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._state import State
from ansible_collections.accel.fleet.plugins.plugin_utils._config.settings import Settings

from tests.lab.repos.signing import REFUSED_BY_RPM, fingerprint, key
from tests.unit.engine.vendor import public

pytestmark = pytest.mark.skipif(not shutil.which("gpg"), reason="needs gpg")
needs_rpm = pytest.mark.skipif(not shutil.which("rpm"), reason="needs rpm, which the lab installs")


@pytest.fixture
def fetch(scratch, vendor):
    """Serve files of keys. Returns the file that the manager would get, and the run's notes."""

    def fetch(*files, manager="apt", base=vendor.url, options=None, **recipe):
        for number, file in enumerate(files):
            (vendor.folder / f"{number}.pub").write_bytes(file)
        urls = [f"{base}/{number}.pub" for number in range(len(files))]
        repository = {"id": "vendor", "type": "repository", "url": f"{base}/x", "keys": urls, "options": options or {}}
        host = Host(str(scratch.root))
        run = Run(host, State(host), {"resources": [], "system": {"packages": manager}, "lock_seconds": 0, **recipe})
        with opened(run) as index:
            return index.key(repository), run.notes

    return fetch


def binary(owner):
    return (key(owner) / "public.gpg").read_bytes()


def pinned(owner):
    return {"0.pub": [fingerprint(owner)]}


def test_another_key_than_the_pinned_one_is_refused_over_plain_http(fetch):
    with pytest.raises(FleetError, match=f"{fingerprint('amd')}.*{fingerprint('cuda')}.*accel_trusted_keys"):
        fetch(public("amd"), pins=pinned("cuda"))


def test_a_key_beside_the_pinned_one_is_left_out(fetch):
    assert fetch(binary("amd") + binary("cuda"), pins=pinned("cuda")) == (binary("cuda"), [])


def test_a_key_without_a_pin_is_named_until_the_site_lists_it(fetch):
    keys, (note,) = fetch(public("amd"))
    assert keys == binary("amd") and fingerprint("amd") in note and "plain HTTP" in note
    assert fetch(public("amd"), trusted_keys=[fingerprint("amd")]) == (keys, [])


def test_a_mirror_may_sign_with_a_key_that_the_site_lists(fetch):
    assert fetch(public("amd"), pins=pinned("cuda"), trusted_keys=[fingerprint("amd")]) == (binary("amd"), [])


def test_a_key_that_the_host_has_from_an_earlier_run_is_named_and_kept(fetch, scratch):
    scratch.put("/etc/apt/keyrings/accel-fleet-vendor.gpg", binary("amd").decode(errors="surrogateescape"))
    keys, (note,) = fetch(public("amd"), pins=pinned("cuda"))
    assert keys == binary("amd") and "is not the vendor's" in note


def test_another_key_from_the_sites_own_disk_is_named_and_used(fetch, vendor):
    keys, (note,) = fetch(public("amd"), base=f"file://{vendor.folder}", pins=pinned("cuda"))
    assert keys == binary("amd") and "is not the vendor's" in note


def test_a_key_as_windows_saves_it_is_the_same_key(fetch):
    saved = b"\xef\xbb\xbf" + public("cuda").replace(b"\n\n", b"\nComment: a copy\n\n").replace(b"\n", b"\r\n")
    assert fetch(saved, pins=pinned("cuda")) == (binary("cuda"), [])


@pytest.mark.parametrize("damage", ["page", "empty", "cut", "secret"])
def test_a_file_that_is_no_public_key_is_refused(fetch, damage):
    files = {
        "page": b"<html>Please log in</html>",
        "empty": b"",
        "cut": binary("cuda")[:-9],
        "secret": public("cuda") + (key("amd") / "secret.asc").read_bytes().replace(b"PRIVATE", b"PUBLIC"),
    }
    with pytest.raises(FleetError, match="is not an OpenPGP key"):
        fetch(files[damage])


@needs_rpm
@pytest.mark.parametrize("manager", ["dnf", "zypper"])
def test_rpm_gets_only_the_keys_that_it_takes(fetch, tmp_path, manager):
    keys, _notes = fetch(public(REFUSED_BY_RPM) + public("amd"), public("doca"), manager=manager)
    (tmp_path / "keys").write_bytes(keys)
    rpm = ["rpm", "--dbpath", tmp_path / "database"]
    subprocess.run([*rpm, "--import", tmp_path / "keys"], check=True)
    imported = subprocess.check_output([*rpm, "-qa", "--queryformat", "%{VERSION} "], text=True)
    assert set(imported.upper().split()) == {fingerprint("amd")[-8:], fingerprint("doca")[-8:]}


@needs_rpm
def test_a_repository_whose_only_key_rpm_refuses_is_named(fetch):
    with pytest.raises(FleetError, match=f"rpm refuses the key {fingerprint(REFUSED_BY_RPM)} .*import failed"):
        fetch(public(REFUSED_BY_RPM), manager="dnf")


def test_a_key_that_signs_only_the_index_is_not_rpms_to_refuse(fetch):
    keys, _notes = fetch(public(REFUSED_BY_RPM), manager="dnf", options={"gpgcheck": 0, "repo_gpgcheck": 1})
    assert keys.split() == public(REFUSED_BY_RPM).split()


@pytest.mark.parametrize("typed", ["{0}, {1}", "{2}\n{1}", ["{2}", "0x{1}"]])
def test_fingerprints_are_read_as_gpg_prints_them(typed):
    one, other = "4E9091BCBB97A96B26B15E59A05480B1DD2D3CCC", "ab" * 20
    forms = (one, other, "4E90 91BC BB97 A96B 26B1  5E59 A054 80B1 DD2D 3CCC")
    value = typed.format(*forms) if isinstance(typed, str) else [item.format(*forms) for item in typed]
    assert Settings.parse({"accel_trusted_keys": value}).trusted_keys == [one, other.upper()]


def test_a_short_key_id_is_no_fingerprint():
    with pytest.raises(FleetError, match="whole fingerprint"):
        Settings.parse({"accel_trusted_keys": ["DC726C5E41B9CC50"]})
