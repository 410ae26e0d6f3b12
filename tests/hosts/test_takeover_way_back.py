"""What the last release recorded while it upgraded a node serves today's rollback and uninstall. In order."""

import pytest
import yaml

from tests.lab.machines import DEFAULT_LAB
from tests.released import Release

OLD, NEW = "570.133.20", "580.105.08"


@pytest.fixture(scope="module")
def lab(start_lab, tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("release"))
    layout = yaml.safe_load(DEFAULT_LAB.read_text())
    lab = start_lab({**layout, "machines": {"member": {"type": "hgx-h100", "cluster": "lab"}}})
    for version in (OLD, NEW):
        run = release.playbook(lab, "site.yml", "-e", f"accel_driver_version={version}")
        assert (run.rc, lab.node("member").state["driver"]) == (0, version), run.out
    return lab


@pytest.fixture
def node(lab):
    return lab.node("member")


def test_it_is_taken_over_with_no_drain_or_reboot(lab, node):
    before = node.boots, node.unit_starts("containerd")
    run = lab.playbook("site.yml", "-e", f"accel_driver_version={NEW}")
    assert (run.rc, run.states) == (0, {"member": "verified", "lab": "verified"}), run.out
    assert (node.boots, node.unit_starts("containerd")) == before and "draining" not in run.out


def test_a_rollback_undoes_the_releases_upgrade(lab, node):
    run = lab.playbook("playbooks/rollback.yml")
    assert (run.rc, run.states, node.state["driver"]) == (0, {"member": "verified"}, OLD), run.out


def test_uninstall_leaves_nothing_of_ours(lab, node):
    run = lab.playbook("playbooks/uninstall.yml")
    assert (run.rc, node.state["driver"]) == (0, None), run.out
    assert node.out("find /etc /var/lib -name '*accel-fleet*'") == ""
    assert "iommu=pt" not in node.read("/proc/cmdline")
