"""NVIDIA's CUDA repositories, which hold every version of the driver side by side, each in its own packaging."""

from __future__ import annotations

from ...guest.files import Data
from .. import toolkit
from ..package import Package, Site
from . import companions, debian, el, suse, ubuntu
from .parts import FLAVOURS, SMI, Driver, daemon_unit, library_files, modules
from .ubuntu import archive_driver

__all__ = ["FLAVOURS", "SMI", "VERSIONS", "archive_driver", "daemon_unit", "library_files", "modules", "sites"]

VERSIONS = ["535.183.01", "570.133.20", "570.172.08", "580.105.08", "580.178.04", "595.91.07", "610.57.04", "620.70.06"]
CUDA = "developer.download.nvidia.com/compute/cuda/repos"
CONTAINER = "nvidia.github.io/libnvidia-container"
# A system's folder, its key, and the first branch in it.
DISTROS = {
    "ubuntu-22.04": ("ubuntu2204", "3bf863cc.pub", 535),
    "ubuntu-24.04": ("ubuntu2404", "3bf863cc.pub", 570),
    "debian-12": ("debian12", "3bf863cc.pub", 535),
    "rocky-9": ("rhel9", "D42D0685.pub", 535),
    "amazon-2023": ("amzn2023", "D42D0685.pub", 570),
    "sles-15": ("sles15", "D42D0685.pub", 570),
}


def _release(system: Data, driver: Driver) -> list[Package]:
    """All the packages that carry one version of the driver."""
    manager, name = system["manager"], system["release"]["ID"]
    beside = companions.of_driver(driver, manager)
    if manager == "dnf":
        packages = el.packages(driver, "amzn2023" if name == "amzn" else "el9") + beside
        return [el.in_streams(package, driver) for package in packages]
    if manager == "zypper":
        return suse.packages(driver) + beside
    family = ubuntu if name == "ubuntu" else debian
    return family.packages(driver) + beside + companions.pinning(driver)


def _cuda_site(machine: Data) -> Site:
    system, arm = machine["os"], machine["arch"] == "aarch64"
    distro, key_file, first_branch = DISTROS[system["name"]]
    base = f"{CUDA}/{distro}/{'sbsa' if arm else 'x86_64'}"
    drivers = [driver for driver in map(Driver, VERSIONS) if driver.branch >= first_branch]
    packages = [package for driver in drivers for package in _release(system, driver)]
    packages = [package for package in packages if not (arm and package.name.startswith("libnvsdm"))]
    packages += companions.independent() + toolkit.packages()
    keys = {f"{base}/{key_file}": "cuda"}
    if system["manager"] == "apt":
        return Site(base, "flat", "cuda", packages, {**keys, f"{base}/cuda-archive-keyring.gpg": "cuda"})
    entry = f"[cuda-{distro}]\nbaseurl=https://{base}\nenabled=1\ngpgcheck=1\ngpgkey=https://{base}/{key_file}\n"
    return Site(base, "rpm", "cuda", packages, keys, {f"cuda-{distro}.repo": entry.encode()})


def sites(machine: Data) -> list[Site]:
    cuda = _cuda_site(machine)
    # A node's dpkg and rpm are the host's, whatever the machine claims, so both spellings are served.
    places = ["rpm/x86_64", "rpm/aarch64"] if cuda.layout == "rpm" else ["deb/amd64", "deb/arm64"]
    key = {f"{CONTAINER}/gpgkey": "toolkit"}
    return [cuda, *(Site(f"{CONTAINER}/stable/{at}", cuda.layout, "toolkit", toolkit.packages(), key) for at in places)]
