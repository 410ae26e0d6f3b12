"""What NVIDIA packages beside the driver: Fabric Manager, IMEX, their libraries, apt's pins, DCGM and GDS.

Fabric Manager is from NVIDIA/apt-packaging-fabric-manager 0f01ce7 and yum-packaging-fabric-manager 423e29f. DCGM is
from NVIDIA/DCGM 72fa3fe (cmake/packaging.cmake, its unit and its install script); the relations of its proprietary
packages are not in that source, and are unconfirmed. Its exporter's unit is from NVIDIA/dcgm-exporter d5e5f51.
The rest has only the vendor's names.
"""

from __future__ import annotations

from dataclasses import replace

from ...guest.programs import launcher
from ..package import Package
from .parts import Driver, daemon_unit, unit_text

DCGM = "datacenter-gpu-manager-4"
DCGM_VERSIONS = ["1:4.4.1-1", "1:4.6.0-1"]
DCGM_ACCOUNT = """id nvidia-dcgm >/dev/null 2>&1 || useradd --system --user-group --shell /usr/sbin/nologin nvidia-dcgm
install --directory --owner=nvidia-dcgm --group=nvidia-dcgm /var/log/nvidia-dcgm"""


def _packages(driver: Driver, full: str, suffix: str, fabric_manager: str, imex_needs: list[str]) -> list[Package]:
    """Nothing ties them to the driver's version, which is how they drift apart in the field."""
    files = {
        "/usr/bin/nv-fabricmanager": launcher("nvidia.fabric_manager", driver.version),
        "/usr/share/nvidia/nvswitch/fabricmanager.cfg": "FABRIC_MODE=0\n",
    }
    unit = daemon_unit("nvidia-fabricmanager", "nv-fabricmanager", "openibd.service")
    found = [
        Package(fabric_manager, full, files=files).with_service("nvidia-fabricmanager", unit).alone("nvidia-fm"),
        Package(f"libnvidia-nscq{suffix}", full).alone("libnvidia-nscq"),
    ]
    if driver.branch >= 570:
        files = {"/usr/bin/nvidia-imex": launcher("nvidia.imex", driver.version), "/etc/nvidia-imex/config.cfg": ""}
        imex = Package(f"nvidia-imex{suffix}", full, imex_needs, files).alone("nvidia-imex")
        found.append(imex.with_service("nvidia-imex", daemon_unit("nvidia-imex", "nvidia-imex")))
        found.append(Package(f"libnvsdm{suffix}", full).alone("libnvsdm"))
    return found


def of_driver(driver: Driver, manager: str) -> list[Package]:
    suffix = f"-{driver.branch}" if driver.branch < 580 else ""
    name = "nvidia-fabric-manager" if suffix and manager != "apt" else f"nvidia-fabricmanager{suffix}"
    return _packages(driver, f"{driver.version}-1", suffix, name, ["nvidia-modprobe"] if manager == "apt" else [])


def of_archive(driver: Driver, full: str) -> list[Package]:
    """Ubuntu's archive keeps the branch in every name."""
    return _packages(driver, full, f"-{driver.branch}", f"nvidia-fabricmanager-{driver.branch}", [])


def pinning(driver: Driver) -> list[Package]:
    found = []
    for name in (str(driver.branch), driver.version) if driver.branch >= 570 else ():
        pin = f"Package: *nvidia* cuda-drivers* libnvsdm* libcuda*\nPin: version {name}*\nPin-Priority: 1000\n"
        files = {"/etc/apt/preferences.d/nvidia-driver-pin": pin}
        package = Package(f"nvidia-driver-pinning-{name}", f"{driver.version}-1", files=files)
        found.append(package.alone("nvidia-driver-pinning"))
    return found


def _dcgm(full: str) -> list[Package]:
    """The closed parts, which profile Ampere and older GPUs, are only recommended."""
    service = ["User=root", "ExecStart=/usr/bin/nv-hostengine -n --service-account nvidia-dcgm", "Restart=on-abort"]
    files = {"/usr/bin/nv-hostengine": launcher("nvidia.host_engine"), "/usr/bin/dcgmi": launcher("nvidia.dcgmi")}
    core = Package(f"{DCGM}-core", full, files=files, conflicts=["datacenter-gpu-manager"])
    core = core.with_service("nvidia-dcgm", unit_text("nvidia-dcgm", service, []))
    closed = Package(f"{DCGM}-proprietary", full, [core.exactly])
    found = [replace(core, after_install=DCGM_ACCOUNT), closed]
    for cuda in ("cuda12", "cuda13"):
        plugins = Package(f"{closed.name}-{cuda}", full, [closed.exactly])
        found += [plugins, Package(f"{DCGM}-{cuda}", full, [core.exactly], recommends=[plugins.exactly])]
    return found


def _exporter() -> Package:
    unit = unit_text("nvidia-dcgm-exporter", ["ExecStart=/opt/lab/bin/idle /usr/bin/dcgm-exporter"], [])
    return Package("datacenter-gpu-manager-exporter", "4.8.2-1", [f"{DCGM}-core"]).with_service(
        "nvidia-dcgm-exporter", unit
    )


def independent() -> list[Package]:
    """The packages that have versions of their own."""
    fs = Package("nvidia-fs-dkms", "2.26.6-1")
    return [
        Package("nvlsm", "2025.06.6-1", files={"/opt/nvidia/nvlsm/sbin/nvlsm": "#!/bin/sh\n"}),
        *(package for full in DCGM_VERSIONS for package in _dcgm(full)),
        _exporter(),
        fs.with_dkms("nvidia-fs", "2.26.6", {"nvidia-fs": {"version": "2.26.6", "depends": ["nvidia"]}}),
        Package("nvidia-gds", "13.0.2-1", ["nvidia-fs-dkms"]),
    ]
