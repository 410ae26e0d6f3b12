"""Whose packages a host's NVIDIA driver and kernels come from."""

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._facts.stack import read_stack
from ansible_collections.accel.fleet.plugins.module_utils._host import Host
from ansible_collections.accel.fleet.plugins.module_utils._state import State

LAMBDA = "nvidia-dkms-570=570.172.08-0lambda0.24.04.1"
ORIGINS = {
    "nvidia-dkms-570=570.172.08-0ubuntu1": "vendor",
    "nvidia-dkms-open=620.70.06-1ubuntu1": "vendor",
    "nvidia-kernel-open-dkms=615.71.09-2 nvidia-driver-cuda=615.71.09-2": "vendor",
    "nvidia-kernel-dkms=535.183.01-1 nvidia-smi=535.183.01-1 cuda-drivers=535.183.01-1": "vendor",
    "kmod-nvidia-open-dkms=3:580.178.04-1.el9": "vendor",
    "kmod-nvidia-open-dkms=3:595.112.07-1.amzn2023": "vendor",
    "nvidia-open-driver-G06=580.178.04-1": "vendor",
    "nvidia-dkms-580-server=580.126.20-0ubuntu0.24.04.2": "distribution",
    "nvidia-kernel-dkms=535.216.01-1~deb12u1 nvidia-smi=535.216.01-1~deb12u1": "distribution",
    LAMBDA: "other",
    "nvidia-dkms-570-server=570.172.08-0lambda0.24.04.1": "other",
    "nvidia-dkms-580=580.95.05-1site1": "other",
    "nvidia-dkms-580=580.95.05-0ubuntu0~gpu24.04.1": "other",
    "kmod-nvidia-open-dkms=3:580.178.04-1.el9.site": "other",
    "dkms-nvidia=3:610.57.04-1.el9": "other",
    "kmod-nvidia-open=580.178.04-1.el10": "other",
}


def stack(scratch, packages):
    """Only names and versions matter, so dpkg's list stands for rpm's too."""
    rows = [word.split("=") for word in packages.split()]
    stanzas = [f"Package: {name}\nStatus: install ok installed\nVersion: {version}\n" for name, version in rows]
    scratch.put("/var/lib/dpkg/status", "\n".join(stanzas))
    return read_stack(Host(str(scratch.root)), {"family": "debian"})


@pytest.mark.parametrize(("packages", "source"), ORIGINS.items())
def test_packages_of_unknown_origin_are_someone_elses(scratch, packages, source):
    assert stack(scratch, packages)["driver"].get("source") == source


def test_a_driver_that_we_already_manage_stays_ours(scratch):
    state = State(Host(str(scratch.root)))
    state.records["hold:driver"] = {"kind": "hold", "scope": "driver", "names": [], "versions": {}}
    state.save()
    assert stack(scratch, LAMBDA)["driver"]["source"] == "vendor"


@pytest.mark.parametrize(
    ("packages", "flavour"),
    [
        ("linux-image-6.8.0-51-generic=6.8.0-51.52 linux-image-unsigned-6.8.0-50-generic=6.8.0-50.51", None),
        ("linux-image-cloud-amd64=6.1.119-1 linux-image-cloud-amd64-dbg=6.1.123-1", "cloud-amd64"),
        ("linux-image-generic=5.15.0.130.128 linux-image-generic-hwe-22.04=6.8.0-51.52~22.04.1", "generic-hwe-22.04"),
        ("linux-headers-aws=6.8.0-1021.23", "aws"),
    ],
)
def test_the_name_under_which_apt_brings_new_kernels(scratch, packages, flavour):
    assert stack(scratch, packages)["kernel_flavour"] == flavour
