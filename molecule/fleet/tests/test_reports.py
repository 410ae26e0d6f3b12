"""Field reports that only a live node shows. They change the nodes, so this file runs after test_fleet.py."""

import json
import re

import pytest

from molecule.fleet.runs import NEW, OLD, verified

CDI = "/var/run/cdi/nvidia.yaml"


@pytest.fixture
def site(lab):
    return lambda host, *args: lab.playbook("site.yml", "--limit", host, *args)


def test_the_memlock_limit_is_in_the_running_engine(ssh):
    for name in ("h100", "b200", "aws"):
        assert ssh(name).check_output("awk '/locked/ {print $4}' /proc/$(pidof containerd)/limits") == "unlimited"


def test_kernel_arguments_outlast_a_providers_file(ssh):
    words = ssh("h100").file("/proc/cmdline").content_string.split()
    for word in ("consoleblank=0", "console=ttyS1", "iommu=pt", "init_on_alloc=0"):
        assert words.count(word) == 1, words


def test_the_sysctl_file_that_wins_at_boot_is_ours_or_is_named(lab, site):
    node, rival = lab.node("h100"), "/etc/sysctl.d/zzzz-provider.conf"
    node.out("systemctl restart systemd-sysctl")
    assert node.out("sysctl -n net.ipv4.conf.all.arp_ignore") == "1", "cloud-optimization.conf won"
    node.write(rival, "net.ipv4.conf.all.arp_ignore = 0\n")
    try:
        run = site("h100")
    finally:
        node.out(f"rm {rival}")
    assert run.states["h100"] == "failed" and rival in run.out, run.out


def test_a_b200_has_its_subnet_manager_and_an_unfinished_fabric_fails(lab, site):
    node = lab.node("b200")
    assert "nvlsm" in node.packages() and node.state["fabric"] == "Completed"
    assert "ib_umad" in node.out("cat /etc/modules-load.d/accel-fleet*").split()
    node.fault("fabric_stuck")
    try:
        assert len(node.out("nvidia-smi -L").splitlines()) == 8
        run = site("b200")
    finally:
        node.clear_faults()
    assert run.states["b200"] == "failed" and "In Progress" in run.out, run.out


def test_fabric_manager_is_held_with_the_driver_and_a_skew_names_both(lab, site):
    node = lab.node("aws")
    before = node.packages()
    # The repository has newer branches under the same name.
    node.out("apt-get update && apt-get -y dist-upgrade")
    assert node.packages()["nvidia-fabricmanager"] == before["nvidia-fabricmanager"] == f"{NEW}-1"

    node.out(f"apt-get install -y --allow-downgrades --allow-change-held-packages nvidia-fabricmanager={OLD}-1")
    assert node.run("systemctl restart nvidia-fabricmanager").returncode != 0
    run = site("aws", "-e", "accel_reboot=never")
    assert run.states["aws"] != "verified" and OLD in run.out and NEW in run.out, run.out
    verified(site("aws"))
    assert (node.packages()["nvidia-fabricmanager"], node.state["fabric"]) == (f"{NEW}-1", "Completed")


def test_a_blacklist_goes_into_the_initramfs_and_waits_for_the_reboot(lab, site):
    node = lab.node("gb200")
    # Back to a machine on which nouveau starts first.
    node.out("rm $(grep -rl 'blacklist nouveau' /etc/modprobe.d /usr/lib/modprobe.d) && update-initramfs -u")
    node.reboot()
    assert "nouveau" in node.state["modules"]

    run = site("gb200", "-e", "accel_reboot=never")
    assert run.states["gb200"] == "pending" and "reboot" in run.out, run.out
    assert "nouveau" in json.loads(node.read(f"/boot/initrd.img-{node.state['kernel']}"))["blacklist"]
    verified(site("gb200"))
    assert "nouveau" not in node.state["modules"] and node.state["driver"] == NEW


def test_the_cdi_file_follows_the_driver(lab, site):
    node = lab.node("v100")
    # Without the toolkit's own refresh, which older releases lack.
    node.out("systemctl disable nvidia-cdi-refresh")
    stale = node.read(CDI)
    verified(site("v100", "-e", f"accel_driver_version={OLD}"))
    libraries = re.findall(r"hostPath: (\S+\.so\.\S+)", node.read(CDI))
    assert libraries and all(library.endswith(OLD) for library in libraries)

    node.write(CDI, stale)
    verified(site("v100"))
    assert NEW not in node.read(CDI)


def test_an_ofed_change_rebuilds_peer_memory(lab, site):
    node = lab.node("h100")
    before = node.state["modules"]
    assert "nvidia_peermem" in before
    verified(site("h100", "-e", "accel_rdma_version=3.3.0"))
    after = node.state["modules"]
    assert after["ib_core"] != before["ib_core"] and after["nvidia_peermem"] == before["nvidia_peermem"]
