"""AMD's toolkit as AMD packages it. The tests follow one host, in order."""

import re

import pytest

CONFIG = "/etc/containerd/config.toml"
SITES_OWN = {
    "/etc/cdi/site.json": '{"cdiVersion": "0.5.0", "kind": "site.example/card", "devices": [{"name": "0"}]}\n',
    "/etc/docker/daemon.json": '{"features": {"cdi": true}}\n',
}


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab({"machines": {"amd": {"type": "mi300x", "os": "debian-12", "gpus": 1}}})
    # As on a cloud image whose kernel comes without the module.
    lab.node("amd").out("rmmod amdgpu")
    return lab


def converge(lab, *arguments):
    run = lab.playbook("playbooks/nodes.yml", "-e", '{"accel_tuning": false}', *arguments)
    assert (run.rc, run.states) == (0, {"amd": "verified"}), run.out[-3000:]
    return run


def registered_runtime(node):
    return re.search(r'BinaryName = "(.*amd.*)"', node.out("containerd config dump"))[1]


def test_the_toolkit_is_installed_once_the_module_is_loaded(lab):
    converge(lab)
    node = lab.node("amd")
    assert node.packages()["amd-container-toolkit"] == "1.3.0~22.04"
    assert "amd-container-toolkit" in node.out("apt-mark showhold")
    assert "renderD128" in node.read("/etc/cdi/amd.json")


def test_the_registered_runtime_is_the_one_that_the_deb_installs(lab):
    node = lab.node("amd")
    assert registered_runtime(node) in node.out("dpkg -L amd-container-toolkit").split()


def test_a_second_run_changes_nothing(lab):
    assert converge(lab).changed == {"amd": 0}


def test_the_path_that_an_earlier_release_registered_works_without_a_restart(lab):
    node = lab.node("amd")
    node.out(f"sed -i s,/usr/local/bin/amd,/usr/bin/amd, {CONFIG} && systemctl restart containerd")
    before = node.unit_starts("containerd"), node.boots
    converge(lab)
    assert "runc version" in node.out(f"{registered_runtime(node)} --version")
    assert (node.unit_starts("containerd"), node.boots) == before


def test_the_files_that_the_packages_script_destroys_outlast_a_change_of_version(lab):
    node = lab.node("amd")
    for path, text in SITES_OWN.items():
        node.write(path, text)
    converge(lab, "-e", "accel_toolkit_version=1.2.0")
    assert {path: node.read(path) for path in SITES_OWN} == SITES_OWN
    assert node.packages()["amd-container-toolkit"] == "1.2.0~22.04"
    assert "renderD128" in node.read("/etc/cdi/amd.json")


def test_uninstall_takes_the_drivers_firmware_along_and_none_of_the_sites_files(lab):
    run = lab.playbook("playbooks/uninstall.yml")
    assert run.rc == 0, run.out[-3000:]
    node = lab.node("amd")
    assert [name for name in node.packages() if name.startswith("amd")] == []
    assert node.out("find /etc/cdi /usr/bin/amd* -type f || true").split() == ["/etc/cdi/site.json"]
