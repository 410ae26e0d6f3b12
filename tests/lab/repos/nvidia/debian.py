"""NVIDIA's debs for Debian, which keep the names of Debian's own and have no branch in them.

From NVIDIA/debian-packaging-nvidia-driver af70dd13, which is branch 535. Later packaging is not public: that
nvidia-driver-cuda takes nvidia-smi over, and that the module depends on firmware-nvidia-gsp, is from users' reports.
The relations of the metapackages are unconfirmed, and the packages for displays are left out.
"""

from __future__ import annotations

from ..package import Package
from .parts import BLACKLIST, MODPROBE, SMI, Driver, persistenced_deb

# For each flavour: the module's package, and the metapackage.
NAMES = {"open": ("nvidia-kernel-open-dkms", "nvidia-open"), "proprietary": ("nvidia-kernel-dkms", "cuda-drivers")}
LIBRARIES = {"libcuda1": "libcuda", "libnvidia-ml1": "libnvidia-ml", "libnvidia-cfg1": "libnvidia-cfg"}


def packages(driver: Driver) -> list[Package]:
    full = f"{driver.version}-1"
    user_space = [Package(name, full, files=driver.libraries("apt", file)) for name, file in LIBRARIES.items()]
    user_space.append(persistenced_deb(full))
    blacklist = {"/usr/lib/modprobe.d/nvidia-blacklists-nouveau.conf": BLACKLIST}
    kernel_side = [Package("nvidia-kernel-support", full, ["nvidia-modprobe >= 352"], blacklist)]
    if driver.branch == 535:
        smi = Package("nvidia-smi", full, [f"libnvidia-ml1 = {full}"], SMI)
    else:
        smi = Package("nvidia-driver-cuda", full, [package.exactly for package in user_space], SMI)
        kernel_side.append(Package("firmware-nvidia-gsp", full))
    user_space.append(smi.alone("nvidia-smi"))
    found = [*user_space, *kernel_side, Package("nvidia-modprobe", full, files=MODPROBE)]
    for flavour in ["proprietary"] if driver.branch == 535 else driver.flavours:
        name, meta = NAMES[flavour]
        module = driver.with_modules(Package(name, full, [package.exactly for package in kernel_side]), flavour)
        found += [module, Package(meta, full, [package.exactly for package in (*user_space, module)])]
    return found
