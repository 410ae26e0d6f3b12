"""One Rocky host, with the real dnf: install, upgrade, roll back, uninstall. Each test goes on from the one before."""

import pytest

OLD, NEW = "580.105.08", "580.178.04"
CONTAINERD = "/etc/containerd/config.toml"

pytestmark = pytest.mark.quick


@pytest.fixture(scope="module")
def lab(start_lab):
    return start_lab({"machines": {"rocky": {"type": "pcie-h100", "os": "rocky-9"}}})


@pytest.fixture(scope="module")
def node(lab):
    return lab.node("rocky")


@pytest.fixture(scope="module", autouse=True)
def bare(node):
    return {"packages": node.packages(), "containerd": node.read(CONTAINERD), "cmdline": node.read("/proc/cmdline")}


def play(lab, name, *arguments):
    run = lab.playbook(f"playbooks/{name}.yml", *arguments)
    assert (run.rc, run.states) == (0, {"rocky": "verified"}), run.out
    return run


def installed_drivers(node):
    return {version for version in (OLD, NEW) if any(version in found for found in node.packages().values())}


def test_dnf_installs_the_version_that_is_asked_for(lab, node):
    play(lab, "nodes", "-e", f"accel_driver_version={OLD}")
    assert (node.state["driver"], installed_drivers(node), node.boots) == (OLD, {OLD}, 2)


def test_an_upgrade_moves_every_package_of_the_driver(lab, node):
    play(lab, "nodes", "-e", f"accel_driver_version={NEW}")
    assert (node.state["driver"], installed_drivers(node), node.boots) == (NEW, {NEW}, 3)


def test_a_rollback_needs_no_repository(lab, node):
    lab.mirror.fail(status=None)
    try:
        play(lab, "rollback")
    finally:
        lab.mirror.heal()
    assert (node.state["driver"], installed_drivers(node), node.boots) == (OLD, {OLD}, 4)


def test_uninstall_leaves_the_host_as_it_was_but_for_the_packages_that_it_lists(lab, node, bare):
    run = play(lab, "uninstall")
    assert node.state["driver"] is None and "nvidia" not in node.state["runtimes"]
    assert node.read(CONTAINERD) == bare["containerd"]
    assert node.read("/proc/cmdline").split() == bare["cmdline"].split()
    assert node.out("find /etc /var/lib /var/cache -name '*accel-fleet*'") == ""
    packages = node.packages()
    assert bare["packages"].keys() <= packages.keys()
    assert [name for name in packages.keys() - bare["packages"].keys() if name not in run.out] == []
