"""The driver's RPMs for SLES, named by generation.

From openSUSE/nvidia-driver-G06 ef2c2dc, which is branch 575. That G07 keeps these relations, and that the DKMS package
has those of the precompiled one, is unconfirmed. The packages for displays are left out.
"""

from __future__ import annotations

from ..package import Package
from .parts import BLACKLIST, MODPROBE, SMI, Driver, persistenced_rpm

# %systemd_post, with the preset that the package brings.
PRESET = '[ "$1" != 1 ] || systemctl --no-reload enable nvidia-persistenced.service'


def packages(driver: Driver) -> list[Package]:
    version, full = driver.version, f"{driver.version}-1"
    generation = "G06" if driver.branch < 590 else "G07"
    blacklist = {"/usr/lib/modprobe.d/50-nvidia.conf": BLACKLIST}
    common = Package(f"nvidia-common-{generation}", full, [f"nvidia-modprobe >= {version}"], blacklist)
    found = [common.alone("nvidia-common"), Package("nvidia-modprobe", full, files=MODPROBE)]
    needs = [f"{common.name} = {version}", f"nvidia-persistenced >= {version}"]
    if driver.branch >= 575:
        found.append(Package("libnvidia-gpucomp", full))
        needs.append(f"libnvidia-gpucomp = {version}")
    libraries = driver.libraries("zypper", "libcuda", "libnvidia-ml", "libnvidia-cfg")
    compute = Package(f"nvidia-compute-{generation}", full, needs, libraries, after_install=PRESET)
    tools = Package(f"nvidia-compute-utils-{generation}", full, [f"{compute.name} = {version}"], SMI)
    found += [compute.alone("nvidia-compute"), tools.alone("nvidia-smi"), persistenced_rpm(driver, full, [])]
    names = {"open": f"nvidia-open-driver-{generation}"}
    if generation == "G06":
        names["proprietary"] = "nvidia-driver-G06"
    for flavour, name in names.items():
        found.append(driver.with_modules(Package(name, full, recommends=[f"{common.name} = {version}"]), flavour))
    return found
