"""NVIDIA's driver in Ubuntu's own archive, with the modules that Ubuntu builds and signs for each kernel."""

from __future__ import annotations

from ..guest.files import Data
from .nvidia import FLAVOURS, VERSIONS, archive_driver, modules
from .package import Package, module_files


def ubuntu_archive(kernels: Data) -> list[Package]:
    """Ubuntu's archive holds one version of each branch, also precompiled and signed."""
    found = []
    for branch, version in {version[:3]: version for version in VERSIONS if int(version[:3]) < 610}.items():
        found += archive_driver(version)
        common = f"nvidia-kernel-common-{branch}-server = {version}-0ubuntu1"
        for flavour in FLAVOURS:
            name = f"-{branch}-server-open" if flavour == "open" else f"-{branch}-server"
            for kernel, build in kernels.items():
                files = module_files(f"/lib/modules/{kernel}/kernel/nvidia{name}", modules(version, flavour))
                needs = [f"linux-image-{kernel}", common]
                found.append(Package(f"linux-modules-nvidia{name}-{kernel}", build, needs, files))
    return found
