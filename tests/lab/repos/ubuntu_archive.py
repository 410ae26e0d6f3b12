"""NVIDIA's driver in Ubuntu's own archive, with the modules that Ubuntu builds and signs for each kernel.

The source of linux-restricted-modules was not to be had. The relations are from patches on Ubuntu's kernel-team list
(Launchpad bugs 1881137 and 1918298), and the bounds on the driver from apt's messages in elementary/os issue 613. The
metapackages' names are those that canonical/ubuntu-drivers-common d3d7856 looks for.

The real archive drops a driver when the next appears, and keeps the older kernels' modules. This one keeps both, as
some mirrors do: withdraw the older driver to get the real one.
"""

from __future__ import annotations

from ..guest.files import Data, by_version
from .nvidia import FLAVOURS, VERSIONS, archive_driver, modules
from .nvidia.ubuntu import DESKTOP
from .package import Package, module_files


def _signed(version: str, suffix: str, kernel: str, build: str) -> list[Package]:
    """One kernel's modules of one driver, and their metapackages."""
    branch, found = version[:3], []
    common = f"nvidia-kernel-common-{branch}-server"
    driver = [f"{common} <= {version}-1", f"{common} >= {version}"]
    for flavour in FLAVOURS:
        name = f"nvidia-{branch}-server-open" if flavour == "open" else f"nvidia-{branch}-server"
        files = module_files(f"/lib/modules/{kernel}/kernel/{name}", modules(version, flavour))
        signed = Package(f"linux-modules-{name}-{kernel}", build, [f"linux-image-{kernel}", *driver], files)
        found += [signed, Package(f"linux-modules-{name}-{suffix}", build, [signed.exactly, *driver])]
    return found


def ubuntu_archive(series: Data) -> list[Package]:
    """A series' first kernel has modules of each branch's last driver but one, and its second kernel of the last."""
    found = archive_driver(DESKTOP, server=False)
    for branch in sorted({version[:3] for version in VERSIONS if int(version[:3]) < 610}):
        drivers = sorted((version for version in VERSIONS if version.startswith(branch)), key=by_version)[-2:]
        found += [package for version in drivers for package in archive_driver(version)]
        for suffix, one in series.items():
            for version, (kernel, build) in zip((drivers[0], drivers[-1]), one["kernels"].items(), strict=True):
                found += _signed(version, suffix, kernel, build)
    return found
