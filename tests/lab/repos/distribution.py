"""What a node's own distribution offers: its kernels, DKMS, the inbox RDMA stack and a few tools."""

from __future__ import annotations

from ..guest.files import Data
from ..guest.programs import gpu_program, launcher
from . import kernels, utilities
from .kernels import RDMA_MODULES as RDMA_MODULES
from .package import Package, Site
from .ubuntu_archive import ubuntu_archive

HOST = "archive.lab.invalid"
RDMA_PACKAGES = {
    "apt": "rdma-core ibverbs-providers ibverbs-utils libibverbs1 librdmacm1 libibumad3 rdmacm-utils perftest",
    "dnf": "rdma-core libibverbs libibverbs-utils librdmacm librdmacm-utils libibumad perftest",
    "zypper": "rdma-core libibverbs libibverbs-utils librdmacm-utils libibumad3 rdma-ndd perftest",
}
DKMS = Package("dkms", "3.0.11-1", ["gcc", "make"], {"/usr/sbin/dkms": launcher("dkms.dkms")})
EPEL = "dl.fedoraproject.org/pub/epel"
CHRONYD = "[Service]\nExecStart=/opt/lab/bin/idle /usr/sbin/chronyd\n"


def rdma_user_space(manager: str, version: str) -> list[Package]:
    ibstat = {"/usr/sbin/ibstat": "#!/bin/sh\nls /sys/class/infiniband\n"}
    files = {"perftest": {"/usr/bin/ib_write_bw": gpu_program("ib_write_bw")}}
    packages = [Package(name, version, files=files.get(name, {})) for name in RDMA_PACKAGES[manager].split()]
    return [*packages, Package("infiniband-diags", version, files=ibstat)]


def _release(system: Data) -> list[Package]:
    """To rpm, the image's own programs have to come from some package."""
    if system["manager"] == "apt":
        return []
    version = system["release"]["VERSION_ID"]
    provides = ["/bin/sh", "system-release", f"system-release(releasever) = {version.partition('.')[0]}"]
    if system["manager"] == "dnf":
        provides += [f"base-module({system['release']['PLATFORM_ID']})", "dnf-command(versionlock)"]
    names = ["python3", "containerd", "pciutils", "iproute"]
    names += ["dnf-plugins-core", "python3-dnf-plugin-versionlock", "grubby"] * (system["manager"] == "dnf")
    return [
        Package(f"{system['release']['ID']}-release", f"{version}-1", provides=provides),
        *(Package(n, "1-1") for n in names),
    ]


def preinstalled(system: Data) -> list[Package]:
    return [*_release(system), *kernels.preinstalled(system)]


def site(system: Data) -> Site:
    manager, apt = system["manager"], system["manager"] == "apt"
    packages = kernels.offered(system) + kernels.toolchain(system)
    packages += _release(system) + rdma_user_space(manager, "50.0-2") + utilities.packages(manager)
    if system["release"]["ID"] != "rocky":
        packages.append(DKMS)
    # Something for a site's own upgrade to patch.
    packages += [Package("logrotate", version) for version in ("3.21.0-1", "3.21.0-2")]
    settings = {
        "/etc/chrony/chrony.conf" if apt else "/etc/chrony.conf": "pool pool.lab.invalid iburst\nmakestep 1 3\n"
    }
    packages += [
        Package("chrony", "4.5-1", files=settings).with_service("chrony" if apt else "chronyd", CHRONYD, enabled=True)
    ]
    if apt:
        packages += [Package("pciutils", "1:3.10.0-2"), Package("build-essential", "12.10-1", ["gcc", "make"])]
    if system["release"]["ID"] == "ubuntu":
        packages += ubuntu_archive(system["series"])
    if manager == "dnf":
        packages += [Package("elfutils-libelf-devel", "0.192-5.el9")]
    return Site(
        f"{HOST}/{system['name']}", system["release"]["VERSION_CODENAME"] if apt else "rpm", "distribution", packages
    )


def epel(machine: Data) -> Site:
    """RHEL and its derivatives have no DKMS of their own."""
    return Site(f"{EPEL}/9/Everything/{machine['arch']}", "rpm", "epel", [DKMS], {f"{EPEL}/RPM-GPG-KEY-EPEL-9": "epel"})


def source_files(system: Data, mirror: str, key: str) -> dict[str, str]:
    """The entry by which a node's package manager knows its distribution."""
    url = f"{mirror}/{HOST}/{system['name']}"
    if system["manager"] == "apt":
        file = "/usr/share/keyrings/lab-archive-keyring.asc"
        suite = system["release"]["VERSION_CODENAME"]
        entry = f"Types: deb\nURIs: {url}\nSuites: {suite}\nComponents: main\nSigned-By: {file}\n"
        return {file: key, f"/etc/apt/sources.list.d/{system['release']['ID']}.sources": entry}
    file = "/etc/pki/rpm-gpg/RPM-GPG-KEY-lab"
    entry = f"[baseos]\nname=BaseOS\nbaseurl={url}\nenabled=1\ngpgcheck=1\ngpgkey=file://{file}\n"
    if system["manager"] == "zypper":
        return {file: key, "/etc/zypp/repos.d/baseos.repo": f"{entry}autorefresh=1\ntype=rpm-md\n"}
    return {
        file: key,
        f"/etc/yum.repos.d/{system['release']['ID']}.repo": entry,
        "/etc/dnf/dnf.conf": "[main]\ngpgcheck=1\nbest=True\nskip_if_unavailable=False\n",
    }
