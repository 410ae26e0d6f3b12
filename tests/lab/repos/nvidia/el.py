"""The driver's RPMs for RHEL and Amazon Linux. No name has a branch in it: a module stream holds that.

From NVIDIA/yum-packaging-nvidia-driver (c31f150 for 535, d06f50a for 570), -nvidia-kmod-common (e7941a2, 02d67b7),
-nvidia-persistenced (72ae9b6, fe5d7c8), -nvidia-modprobe d9c887a and -dkms-nvidia b28ed69. Those end at 570. Later
branches are from negativo17/nvidia-driver, which they follow: 597645d splits libnvidia-gpucomp off, and 86f6577 merges
the libraries into nvidia-driver-common. Most packages for displays are left out, and the relations of the two
metapackages are unconfirmed.
"""

from __future__ import annotations

from dataclasses import replace

from ..package import Package
from .parts import BLACKLIST, MODPROBE, SMI, Driver, persistenced_rpm

# For each flavour: the module's package, and the metapackage.
NAMES = {"open": ("kmod-nvidia-open-dkms", "nvidia-open"), "proprietary": ("kmod-nvidia-latest-dkms", "cuda-drivers")}
BOOT_UPDATE = "grubby --update-kernel=ALL --{}=rd.driver.blacklist=nouveau"


def _libraries(driver: Driver, full: str) -> list[Package]:
    """The libraries that nvidia-driver-cuda-libs requires. The first has libnvidia-cfg."""
    if driver.branch >= 610:
        merged = ("libnvidia-cfg", "libnvidia-gpucomp", "libnvidia-ml")
        common = Package(
            "nvidia-driver-common",
            full,
            files=driver.libraries("dnf", "libnvidia-cfg", "libnvidia-ml"),
            provides=[f"{name} = {full}" for name in merged],
            obsoletes=[f"{name} < {full}" for name in merged],
        )
        return [common]
    cfg = Package("libnvidia-cfg", full, files=driver.libraries("dnf", "libnvidia-cfg"))
    nvml = Package(
        "libnvidia-ml",
        full,
        files=driver.libraries("dnf", "libnvidia-ml"),
        provides=[f"nvidia-driver-NVML = {full}"],
        obsoletes=[f"nvidia-driver-NVML < {full}"],
    )
    return [cfg, nvml, Package("libnvidia-gpucomp", full)] if driver.branch >= 575 else [cfg, nvml]


def _kmod_common(driver: Driver, full: str, needs: str) -> Package:
    return Package(
        "nvidia-kmod-common",
        full,
        [f"nvidia-kmod = 3:{driver.version}", needs],
        {"/usr/lib/modprobe.d/nvidia.conf": BLACKLIST},
        after_install=BOOT_UPDATE.format("args"),
        before_removal=BOOT_UPDATE.format("remove-args"),
    )


def _display(driver: Driver, full: str, needs: list[str], files: dict[str, str]) -> list[Package]:
    """The two packages for displays that branch 535 can't do without. A host that had it takes them along."""
    same = f"= 3:{driver.version}"
    return [
        Package("nvidia-driver", full, [f"nvidia-driver-libs {same}", f"nvidia-kmod-common {same}"]),
        Package("nvidia-driver-libs", full, needs, files),
    ]


def _user_space_535(driver: Driver, full: str) -> list[Package]:
    """Nothing here requires the management library, without which nvidia-smi does not run."""
    same = f"= 3:{driver.version}"
    return [
        *_display(driver, full, [], driver.libraries("dnf", "libnvidia-cfg")),
        Package("nvidia-driver-NVML", full, files=driver.libraries("dnf", "libnvidia-ml")),
        Package("nvidia-driver-cuda-libs", full, files=driver.libraries("dnf", "libcuda")),
        Package("nvidia-driver-cuda", full, [f"nvidia-driver-cuda-libs {same}", f"nvidia-persistenced {same}"], SMI),
        persistenced_rpm(driver, full, [f"nvidia-driver-cuda {same}"]),
        _kmod_common(driver, full, f"nvidia-driver {same}"),
    ]


def _user_space(driver: Driver, full: str) -> list[Package]:
    libraries = _libraries(driver, full)
    needs = [f"{name} = 3:{driver.version}" for name in ("nvidia-driver-cuda-libs", "nvidia-kmod-common")]
    return [
        *libraries,
        *_display(driver, full, [one.exactly for one in libraries if one.name != "libnvidia-cfg"], {}),
        Package(
            "nvidia-driver-cuda-libs", full, [one.exactly for one in libraries], driver.libraries("dnf", "libcuda")
        ),
        Package("nvidia-driver-cuda", full, [*needs, f"nvidia-persistenced = 3:{driver.version}"], SMI),
        persistenced_rpm(driver, full, [f"{libraries[0].name} >= 3:{driver.version}"]),
        _kmod_common(driver, full, "nvidia-modprobe"),
    ]


def _module(driver: Driver, full: str, flavour: str) -> Package:
    """It builds for the running kernel alone, and a build that fails does not fail the transaction."""
    same = f"= 3:{driver.version}"
    package = Package(NAMES[flavour][0], full, [f"nvidia-kmod-common {same}"], provides=[f"nvidia-kmod {same}"])
    source = f"-m nvidia -v {driver.version} -q"
    script = f"dkms add {source}\ndkms build {source}\ndkms install {source} --force"
    return replace(driver.with_modules(package, flavour), after_install=script)


def packages(driver: Driver, dist: str) -> list[Package]:
    full = f"3:{driver.version}-1.{dist}"
    found = _user_space(driver, full) if driver.branch >= 560 else _user_space_535(driver, full)
    found.append(Package("nvidia-modprobe", full, files=MODPROBE))
    for flavour in driver.flavours:
        module = _module(driver, full, flavour)
        found += [module, Package(NAMES[flavour][1], full, [f"nvidia-driver-cuda = {full}", module.exactly])]
    return found


def in_streams(package: Package, driver: Driver) -> Package:
    streams = {"open": [f"{driver.branch}-open", "open-dkms"], "proprietary": [f"{driver.branch}-dkms", "latest-dkms"]}
    flavours = [flavour for flavour, names in NAMES.items() if package.name in names] or driver.flavours
    return replace(package, streams=[f"nvidia-driver:{stream}" for flavour in flavours for stream in streams[flavour]])
