"""Who is using a machine's accelerators."""

from __future__ import annotations

import os
import re

from ._claim import LOCK
from ._facts import pci
from ._facts.pci_ids import ACCELERATOR_VENDORS
from ._facts.text import link_name, names
from ._hardware.vendors import VENDORS
from ._host import Host

_DEVICES = re.compile(f"/dev/({'|'.join(vendor.device_files for vendor in VENDORS.values())})$")
# The kernel keeps 15 characters of a process's name.
DAEMONS = (
    "nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "nvidia-imex", "nvidia-gridd", "nvlsm", "nvidia-smi",
    "dcgm-exporter", "nvidia-device-p", "gpu-feature-dis", "kubelet",
)  # fmt: skip


def accelerator_users(
    host: Host, devices: re.Pattern[str] = _DEVICES, ignored: tuple[str, ...] = DAEMONS, claims: bool = True
) -> list[dict[str, object]]:
    """The processes that have an accelerator open or were given one, other than the vendors' own daemons.

    With `claims`, so is the process that runs our tests, which has no device open between two of them.
    """
    users: list[dict[str, object]] = []
    passed_through = _vfio_files(host) if devices is _DEVICES else set()
    for process in host.glob("/proc/[0-9]*"):
        paths = [_target(host.path(f"{process}/fd") + f"/{fd}") for fd in names(host, f"{process}/fd")]
        holds = any(map(devices.match, paths + _granted(host, process))) or not passed_through.isdisjoint(paths)
        name = host.value(f"{process}/comm") if holds or (claims and devices is _DEVICES and LOCK in paths) else ""
        if name and name not in ignored:
            pod = "kubepods" in host.value(f"{process}/cgroup")
            users.append({"pid": int(os.path.basename(process)), "name": name, "pod": pod})
    return users


def _vfio_files(host: Host) -> set[str]:
    """The device files through which a guest holds an accelerator. A reboot would end its work too."""
    files: set[str] = set()
    for function in pci.scan(host, set(ACCELERATOR_VENDORS)) if host.exists("/dev/vfio") else []:
        folder = f"{pci.DEVICES}/{function.address}"
        if "vfio" in (function.driver or ""):
            files.add(f"/dev/vfio/{link_name(host, f'{folder}/iommu_group')}")
            files.update(f"/dev/vfio/devices/{name}" for name in names(host, f"{folder}/vfio-dev"))
    return files


def _granted(host: Host, process: str) -> list[str]:
    """The devices of a container, which may open them at any time. A privileged one sees all, /dev/kmsg too."""
    folder = f"{process}/root/dev"
    try:
        if host.exists(f"{folder}/kmsg") or os.path.samefile(host.path(folder), host.path("/dev")):
            return []
    except OSError:
        return []
    return [f"/dev/{below}{name}" for below in ("", "accel/") for name in names(host, f"{folder}/{below}")]


def _target(descriptor: str) -> str:
    try:
        return os.readlink(descriptor)
    except OSError:
        return ""
