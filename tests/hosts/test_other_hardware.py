"""A host with a Pascal card that the id table lacks beside a newer GPU, and with a Broadcom NIC."""

import re

import pytest

NO_RDMA = "/etc/modprobe.d/no-rdma.conf"
MACHINE = {
    "os": "debian-12",
    "gpu": "a40",
    "gpus": 2,
    "other_gpus": {1: "gtx-1070-ti"},
    "nic": "bcm57608",
    "nics": 1,
    "files": {NO_RDMA: "install bnxt_re /bin/true\n"},
}


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab({"machines": {"mixed-1": MACHINE}})
    converge(lab)
    return lab


def converge(lab):
    run = lab.playbook("playbooks/nodes.yml")
    assert run.rc == 0 and "1 verified" in run.out, run.out
    return run.out


def locked_memory(node):
    limits = node.out("cat /proc/$(systemctl show --property=MainPID --value containerd.service)/limits")
    return re.search(r"Max locked memory\s+(\S+)", limits)[1]


def test_one_module_drives_the_old_card_and_the_new(lab):
    names = lab.node("mixed-1").out("nvidia-smi --query-gpu=name --format=csv,noheader").splitlines()
    assert names == ["NVIDIA A40", "NVIDIA GeForce GTX 1070 Ti"]


def test_a_host_that_verified_without_the_limit_gets_it_at_its_next_boot_and_is_not_disrupted(lab):
    node = lab.node("mixed-1")
    node.out(f"rm {NO_RDMA} && modprobe bnxt_re")
    before = node.boots, node.unit_starts("containerd")
    assert locked_memory(node) != "unlimited"
    out = converge(lab)
    assert "The NICs from broadcom have RDMA devices" in out and "at the next boot" in out
    assert (node.boots, node.unit_starts("containerd")) == before

    node.reboot()
    assert "at the next boot" not in converge(lab)
    assert (locked_memory(node), node.boots) == ("unlimited", before[0] + 1)
