"""Before the first run: check mode tells all of it, and bad input stops it. Neither changes anything."""

import re

import pytest

from tests.lab.guest.files import save


@pytest.fixture(autouse=True)
def nothing_changes(lab):
    def look():
        return [(node.snapshot(), node.boots) for node in lab.nodes], lab.cluster.writes(), lab.mirror.downloads()

    before = look()
    yield
    assert look() == before


def test_check_mode_shows_the_plan(lab):
    run = lab.playbook("site.yml", "--check", "--diff")
    assert run.rc == 0, run.out
    for word in ("reboot", "containerd.service", "gpu-operator", "network-operator"):
        assert word in run.out
    # The tests of the converged lab hold what was done against it.
    save(lab.folder / "plan.json", {"out": run.out})
    save(lab.folder / "bare.json", {node.name: node.snapshot() for node in lab.nodes})


def test_a_misspelt_intent_stops_the_run(lab):
    run = lab.playbook("site.yml", "-e", "accel_intent=inferense")
    assert run.rc != 0
    assert "inferense" in run.out and "inference" in run.out
    assert "Traceback" not in run.out


def test_an_unsupported_os_stops_the_run(lab):
    node, file = lab.node("gpu-2"), "/etc/os-release"
    before = node.read(file)
    node.write(file, 'ID=arch\nPRETTY_NAME="Arch Linux"\n')
    try:
        run = lab.playbook("site.yml")
    finally:
        node.write(file, before)
    assert run.rc != 0
    assert run.states["gpu-2"] == "failed", run.out
    assert re.search(r"(?i)arch.*ubuntu", run.out, re.DOTALL)


def test_an_unreachable_repository_stops_the_run(lab):
    lab.mirror.fail(None, "developer.download.nvidia.com/*")
    try:
        run = lab.playbook("site.yml")
    finally:
        lab.mirror.heal()
    assert run.rc != 0
    assert run.states["gpu-1"] == "failed", run.out
    assert "developer.download.nvidia.com" in run.out


def test_a_bad_kubeconfig_stops_the_run(lab, tmp_path):
    (tmp_path / "kubeconfig").write_text("clusters: [")
    run = lab.playbook("site.yml", "-e", f"accel_kubeconfig={tmp_path}/kubeconfig")
    assert run.rc != 0
    assert run.states["lab"] == "failed", run.out
    assert f"{tmp_path}/kubeconfig" in run.out and "Traceback" not in run.out
