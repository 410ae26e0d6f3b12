"""A site that follows a vendor's guide on a host that has our entries for the same repositories."""

import base64
import re

import pytest

from tests.lab.repos import deb
from tests.lab.repos.vendor_sources import cuda_keyring

OURS = "/etc/apt/sources.list.d/accel-fleet-cuda.list"


@pytest.fixture(scope="module")
def lab(start_lab):
    lab = start_lab({"machines": {"gpu": {"type": "pcie-h100"}}, "vars": {"accel_tuning": False}})
    converge(lab)
    package = deb.pack(cuda_keyring(repository(lab)))
    lab.node("gpu").out("base64 -d > /root/cuda-keyring.deb", base64.b64encode(package).decode())
    return lab


def repository(lab):
    return f"{lab.mirror.url}/developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/x86_64/"


def converge(lab, *arguments):
    run = lab.playbook("playbooks/nodes.yml", *arguments)
    assert (run.rc, run.states) == (0, {"gpu": "verified"}), run.out[-3000:]


def apt_complaints(node):
    return re.findall(r"(?m)^[EW]: .*", node.run("apt-get update").stderr)


def test_apt_works_with_cuda_keyring_installed_after_us(lab):
    node = lab.node("gpu")
    node.out("dpkg -i /root/cuda-keyring.deb")
    assert apt_complaints(node) == []
    assert "Candidate: 580." in node.out("apt-cache policy nvidia-open-580")


def test_an_earlier_releases_entry_that_broke_apt_is_mended_while_the_driver_changes(lab):
    node = lab.node("gpu")
    node.write(OURS, f"deb [signed-by=/etc/apt/keyrings/accel-fleet-cuda.gpg] {repository(lab)} /\n")
    assert "Conflicting values" in apt_complaints(node)[0]
    converge(lab, "-e", "accel_driver_version=570")
    assert (apt_complaints(node), node.state["driver"][:3]) == ([], "570")


def test_our_entry_is_back_once_the_vendors_is_gone(lab):
    node = lab.node("gpu")
    node.out("dpkg --purge cuda-keyring")
    converge(lab)
    assert apt_complaints(node) == []
    assert "570." in node.out("apt-cache madison nvidia-open-570")
