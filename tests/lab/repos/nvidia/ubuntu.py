"""The driver's debs for Ubuntu: those of its own archive, and NVIDIA's, which are derived from them.

From canonical/nvidia-graphics-drivers 24d7353e and NVIDIA/ubuntu-packaging-nvidia-driver df92087. NVIDIA's packaging
from 580 on is not public. Its names, and that libnvidia-compute depends on a daemon's package of its own, are from
users' package lists and apt's errors. The packages for displays are left out.
"""

from __future__ import annotations

from dataclasses import replace

from ..package import Package
from . import companions
from .parts import (
    ADD_USER,
    BLACKLIST,
    MODPROBE,
    PERSISTENCED,
    PERSISTENCED_UNIT,
    SMI,
    TEMPLATE_COMMAND,
    Driver,
    persistenced_deb,
    unit_text,
)

# The one driver that the archive has for desktops too.
DESKTOP = "570.133.20"
OPEN = {"open": "-open", "proprietary": ""}
# Ubuntu's unit has no [Install]: a udev rule starts it. A node has no udev, so this link does.
UDEV_RULE = {"/usr/lib/systemd/system/multi-user.target.wants/nvidia-persistenced.service": f"-> {PERSISTENCED_UNIT}"}


def _within(name: str, driver: Driver) -> list[str]:
    """Any of Ubuntu's revisions of this version."""
    return [f"{name} >= {driver.version}", f"{name} <= {driver.version}-1ubuntu1"]


def _with_persistenced(package: Package) -> Package:
    """Ubuntu's unit starts the daemon with persistence mode off, and stops it when nothing wants it."""
    service = ["Type=forking", f"ExecStart={TEMPLATE_COMMAND} --no-persistence-mode --verbose"]
    service += ["ExecStopPost=/bin/rm -rf /var/run/nvidia-persistenced"]
    unit = unit_text("nvidia-persistenced", service, ["StopWhenUnneeded=true"])
    return replace(
        package,
        files={**PERSISTENCED, PERSISTENCED_UNIT: unit, **UDEV_RULE},
        provides=["nvidia-persistenced"],
        after_install=ADD_USER,
        before_removal="systemctl stop nvidia-persistenced.service || true\nuserdel nvidia-persistenced || true",
    ).alone("nvidia-persistenced")


def _kernel_side(driver: Driver, full: str, suffix: str, firmware: str) -> list[Package]:
    blacklist = {"/usr/lib/modprobe.d/nvidia-graphics-drivers.conf": BLACKLIST}
    common = Package(f"nvidia-kernel-common{suffix}", full, [firmware], blacklist).alone("nvidia-kernel-common")
    found = [Package(firmware, full), common]
    for flavour in driver.flavours:
        source = Package(f"nvidia-kernel-source{suffix}{OPEN[flavour]}", full).alone("nvidia-kernel-source")
        needs = [*_within(source.name, driver), *_within(common.name, driver)]
        module = Package(f"nvidia-dkms{suffix}{OPEN[flavour]}", full, needs, provides=["nvidia-dkms-kernel"])
        found += [source, driver.with_modules(module, flavour)]
    return found


def _libraries(driver: Driver, full: str, suffix: str, needs: list[str]) -> list[Package]:
    common = _within(f"nvidia-kernel-common{suffix}", driver)
    files = driver.libraries("apt", "libcuda", "libnvidia-ml")
    compute = Package(f"libnvidia-compute{suffix}", full, [*common, *needs], files)
    cfg = Package(f"libnvidia-cfg1{suffix}", full, common, driver.libraries("apt", "libnvidia-cfg"))
    return [compute.alone("libnvidia-compute"), cfg.alone("libnvidia-cfg1")]


def _tools(full: str, suffix: str) -> tuple[Package, Package]:
    needs = [f"libnvidia-compute{suffix}"]
    smi = Package(f"nvidia-utils{suffix}", full, needs, SMI).alone("nvidia-smi")
    return smi, Package(f"nvidia-compute-utils{suffix}", full, needs)


def archive_driver(version: str, server: bool = True) -> list[Package]:
    """One driver as Ubuntu's own archive packages it, without the signed modules. The desktop's has NVIDIA's names."""
    driver = Driver(version)
    full, suffix = f"{version}-0ubuntu{'1' if server else '0.1'}", f"-{driver.branch}{'-server' * server}"
    libraries = _libraries(driver, full, suffix, [])
    smi, utilities = _tools(full, suffix)
    found = [*_kernel_side(driver, full, suffix, f"nvidia-firmware{suffix}-{version}"), *libraries]
    found += [smi, _with_persistenced(utilities), *(companions.of_archive(driver, full) if server else [])]
    for ending in (suffix + OPEN[flavour] for flavour in driver.flavours):
        needs = [f"nvidia-kernel-source{ending} = {full}", *(package.exactly for package in (*libraries, utilities))]
        headless = Package(f"nvidia-headless-no-dkms{ending}", full, needs)
        found += [headless, Package(f"nvidia-headless{ending}", full, [headless.name, f"nvidia-dkms{ending}"])]
    return found


def _user_space(driver: Driver, full: str, suffix: str) -> list[Package]:
    smi, utilities = _tools(full, suffix)
    if driver.branch < 580:
        return [*_libraries(driver, full, suffix, []), smi, _with_persistenced(utilities)]
    compiler, daemon = Package(f"libnvidia-gpucomp{suffix}", full), persistenced_deb(full)
    if driver.branch < 590:
        needs = [compiler.exactly, f"{daemon.name} >= {driver.version}"]
        return [*_libraries(driver, full, suffix, needs), compiler, daemon, smi, utilities]
    compute, cfg = _libraries(driver, full, suffix, [compiler.exactly, daemon.exactly])
    return [replace(compute, files={**compute.files, **SMI}).alone("nvidia-smi"), cfg, compiler, daemon]


def packages(driver: Driver) -> list[Package]:
    """One driver in NVIDIA's repository. Its metapackages take any newer version of what they name."""
    version = driver.version
    full = f"{version}-{'1ubuntu1' if driver.branch >= 580 else '0ubuntu1'}"
    suffix = f"-{driver.branch}" if driver.branch < 590 else ""
    firmware = f"nvidia-firmware{suffix}" if driver.branch >= 580 else f"nvidia-firmware{suffix}-{version}"
    user_space = [*_user_space(driver, full, suffix), Package("nvidia-modprobe", full, files=MODPROBE)]
    found = [*_kernel_side(driver, full, suffix, firmware), *user_space]
    needs = [f"{package.name} >= {version}" for package in user_space]
    if driver.branch == 535:
        either = Package("cuda-drivers-535", f"{version}-1", [*needs, "nvidia-dkms-535 | nvidia-dkms-535-open"])
        return [*found, either, Package("nvidia-kernel-open-535", full, [f"nvidia-dkms-535-open = {full}"])]
    for flavour in driver.flavours:
        name = "nvidia-open" if flavour == "open" else "cuda-drivers"
        found.append(Package(name + suffix, full, [*needs, f"nvidia-dkms{suffix}{OPEN[flavour]} >= {version}"]))
    return found
