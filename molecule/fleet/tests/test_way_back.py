"""Downgrade, rollback and uninstall with dnf and zypper. This file runs last, after test_reports.py."""

import pytest

from molecule.fleet.runs import NEW, OLD, verified


def test_ofed_goes_down_again_with_peer_memory(lab):
    node = lab.node("h100")
    before = node.state["modules"]
    verified(lab.playbook("playbooks/nodes.yml", "--limit=h100", "-e", "accel_rdma_version=3.2.3"))
    assert node.state["modules"]["ib_core"] != before["ib_core"] and "nvidia_peermem" in node.state["modules"]


def test_a_rollback_needs_no_repository(lab):
    """The V100 has been changed already."""
    verified(lab.playbook("playbooks/nodes.yml", "--limit=b200", "-e", f"accel_driver_version={OLD}"))
    assert [lab.node(name).state["driver"] for name in ("b200", "v100")] == [OLD, OLD]
    lab.mirror.fail(status=None)
    try:
        verified(lab.playbook("playbooks/rollback.yml", "--limit=b200,v100"))
    finally:
        lab.mirror.heal()
    assert [lab.node(name).state["driver"] for name in ("b200", "v100")] == [NEW, NEW]


@pytest.mark.parametrize("name", ["b200", "v100"])
def test_uninstall_leaves_no_driver_and_no_file_of_ours(lab, name):
    node = lab.node(name)
    verified(lab.playbook("playbooks/uninstall.yml", f"--limit={name}"))
    assert node.state["driver"] is None and "nvidia" not in node.state["runtimes"]
    assert node.out("find /etc /var/lib /var/cache -name '*accel-fleet*'") == ""
    assert "nvidia" not in node.read("/etc/containerd/config.toml")
