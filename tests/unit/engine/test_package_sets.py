import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.download import shown
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.apt import Apt
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.base import Transaction
from ansible_collections.accel.fleet.plugins.module_utils._engine.managers.dnf import Dnf
from ansible_collections.accel.fleet.plugins.module_utils._engine.package_sets import expand
from ansible_collections.accel.fleet.plugins.module_utils._errors import FleetError
from ansible_collections.accel.fleet.plugins.module_utils._facts.stack import read_stack
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._versions import matches

OFFERED = {
    "nvidia-open": ["3:580.95.05-1", "3:580.105.08-1", "3:580.178.04-1", "3:595.91.07-1"],
    "nvidia-fabricmanager": ["580.95.05-1", "580.105.08-1", "580.105.08-2", "595.91.07-1"],
}


def driver(version="580", installed=None, **more):
    resource = {
        "id": "driver",
        "packages": list(OFFERED),
        "version": version,
        "family": ["*nvidia*"],
        "core": ["nvidia-dkms*"],
        **more,
    }
    [one] = expand(resource, [], {})
    one.keep_version(installed or {})
    return one


@pytest.mark.parametrize(
    ("request_", "expected"), [("580", True), ("58", False), ("580.10", False), ("580.105.08", True), (None, True)]
)
def test_a_request_matches_whole_fields(request_, expected):
    assert matches("3:580.105.08-1.el9", request_) is expected


def test_the_newest_version_that_every_member_has():
    assert driver().choose({}, {}, OFFERED, "").install == {
        "nvidia-open": "3:580.105.08-1",
        "nvidia-fabricmanager": "580.105.08-2",
    }


def test_a_member_that_ran_ahead_comes_back_to_the_driver():
    installed = {"nvidia-open": ["3:580.95.05-1"], "nvidia-fabricmanager": ["580.105.08-1"]}
    one = driver(installed=installed, prefer="580.95.05")
    assert one.choose(installed, {}, OFFERED, "") == Transaction({"nvidia-fabricmanager": "580.95.05-1"})


def test_a_newer_release_in_the_repository_is_no_reason_to_change():
    installed = {"nvidia-open": ["3:580.95.05-1"], "nvidia-fabricmanager": ["580.95.05-1"]}
    assert driver(installed=installed).lacking(installed) == []


def test_relatives_of_the_old_branch_come_along_or_go():
    installed = {name: ["580.95.05-1"] for name in (*OFFERED, "libnvidia-compute-580")} | {
        "nvidia-container-toolkit": ["1.20.0-1"]
    }
    change = driver("595", installed, prefer="580.95.05").choose(installed, {}, OFFERED, "")
    assert (set(change.install), change.remove) == (set(OFFERED), ["libnvidia-compute-580"])


def test_a_name_that_delivers_another_branch_is_refused():
    one = driver()
    one.choose({}, {}, OFFERED, "")
    one.check(Transaction({"nvidia-dkms-580": "580.105.08-1", "nvidia-settings": "595.91.07-1"}))
    with pytest.raises(FleetError, match=r"580.105.08 would install nvidia-dkms-595 595.91.07"):
        one.check(Transaction({"nvidia-dkms-595": "595.91.07-1"}))


def test_a_branch_that_the_repository_lacks_lists_those_that_it_has():
    with pytest.raises(FleetError, match=r"nvidia-open 570; they have 580.95.05, 580.105.08, 580.178.04, 595.91.07"):
        driver("570").choose({}, {}, OFFERED, "")


def test_newer_headers_do_not_stand_in_for_the_running_kernels():
    resource = {
        "id": "headers",
        "packages": ["kernel-devel"],
        "version": "{kernel_version}",
        "remedy": "Patch the kernel.",
    }
    [one] = expand(resource, ["5.14.0-570.17.1.el9_6.x86_64"], {})
    with pytest.raises(FleetError, match=r"kernel-devel 5.14.0-570.17.1.el9_6; .*Patch the kernel"):
        one.choose({}, {}, {"kernel-devel": ["5.14.0-570.18.1.el9_6"]}, "")


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("cuda.list", "deb [signed-by=/newer.gpg] https://v.test/deb/amd64/ /\r\n", True),
        ("cuda.list", "deb https://v.test/deb/$(ARCH) /\n", True),
        ("cuda.sources", "Types: deb\nURIs: https://v.test/deb/amd64\nSuites: /\n", True),
        ("cuda.sources", "Types: deb\nURIs: https://v.test/deb/amd64\nEnabled: no\n", False),
        ("cuda.list", "#deb https://v.test/deb/amd64 /\ndeb https://v.test/deb/amd64/other /\n", False),
    ],
)
def test_a_source_that_the_host_already_has_is_used(scratch, name, text, found):
    scratch.put(f"/etc/apt/sources.list.d/{name}", text)
    assert Apt(Host(str(scratch.root)), 0).has_foreign_source("https://v.test/deb/amd64/") is found


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        ({"nvidia-dkms-570-open": "570.172.08-0ubuntu1"}, ("570.172.08", "open", "vendor", "dkms")),
        (
            {"nvidia-dkms-580-server": "580.95.05-0ubuntu0.24.04.2"},
            ("580.95.05", "proprietary", "distribution", "dkms"),
        ),
        ({"nvidia-dkms-580": "580.95.05-0ubuntu0.24.04.2"}, ("580.95.05", "proprietary", "other", "dkms")),
        (
            {"nvidia-open-kernel-dkms": "535.261.03-1", "nvidia-smi": "535.261.03-1"},
            ("535.261.03", "open", "distribution", "dkms"),
        ),
        (
            {
                "nvidia-headless-no-dkms-580-server": "580.95.05-0ubuntu0.24.04.2",
                "linux-modules-nvidia-580-server-open-6.8.0-51-generic": "6.8.0-51.52",
            },
            ("580.95.05", "open", "distribution", "precompiled"),
        ),
    ],
)
def test_an_installed_driver_is_recognised(scratch, packages, expected):
    stanzas = [
        f"Package: {name}\nStatus: install ok installed\nVersion: {version}\n" for name, version in packages.items()
    ]
    scratch.put("/var/lib/dpkg/status", "\n".join(stanzas))
    found = read_stack(Host(str(scratch.root)), {"family": "debian"})["driver"]
    assert (found["version"], found["module"], found["source"], found["build"]) == expected


@pytest.mark.parametrize(
    ("name", "version", "covered"),
    [
        ("libnvidia-gl-570", "570.172.08-1", True),
        ("nvidia-dkms-535", "535.1-1", True),
        ("nvidia-docker2", "2.14.0-1", False),
        ("libc6", "2.39-0ubuntu8.1", False),
    ],
)
def test_a_set_replaces_its_own_and_nothing_else_of_its_vendors(name, version, covered):
    present = {"nvidia-open": ["570.172.08-1"], name: [version]}
    assert driver(installed=present).covers(name, present) == covered


def test_the_workspace_hides_passwords_and_sees_past_the_hosts_stream(scratch, tmp_path):
    url = "https://vendor.example.com/repos/rhel9/x86_64/"
    scratch.put("/etc/yum.repos.d/own.repo", f"[corp]\npassword=x\n[cuda]\nbaseurl={url[:-7]}$basearch")
    manager = Dnf(Host(str(scratch.root)), 0)
    manager.folder, manager.borrowed = str(tmp_path / "workspace"), [url]
    manager.prepare({}, ())
    copy = tmp_path / "workspace/repos/own.repo"
    assert copy.stat().st_mode & 0o777 == 0o600
    assert copy.read_text() == f"[corp]\npassword=x\n[cuda]\nbaseurl={url[:-7]}$basearch\nmodule_hotfixes=1\n"


def test_no_message_shows_a_urls_login_or_signature():
    text = "Could not fetch https://me:p@ss@example.com/a.run?sig=s3 from there"
    assert shown(text) == "Could not fetch https://example.com/a.run from there"
