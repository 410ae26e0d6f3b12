"""What every packaging of NVIDIA's driver is made of: modules, libraries, programs and units."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...guest.files import Data, by_version
from ...guest.programs import launcher
from ...guest.provision import reporting
from ..package import Package, libraries

FLAVOURS = ("open", "proprietary")
BLACKLIST = "blacklist nouveau\n"
SMI = {
    "/usr/bin/nvidia-smi": launcher("nvidia.smi"),
    "/usr/bin/nvidia-bug-report.sh": launcher("gpu_repair.bug_report"),
}
MODPROBE = {"/usr/bin/nvidia-modprobe": "#!/bin/sh\nexec /usr/sbin/modprobe nvidia\n"}
PERSISTENCED = {"/usr/bin/nvidia-persistenced": launcher("nvidia.persistenced")}
PERSISTENCED_UNIT = "/usr/lib/systemd/system/nvidia-persistenced.service"
INSTALL = "[Install]\nWantedBy=multi-user.target\n"
# NVIDIA/nvidia-persistenced 5599298, init/systemd/nvidia-persistenced.service.template.
TEMPLATE_COMMAND = "/usr/bin/nvidia-persistenced --user nvidia-persistenced"
ADD_USER = "id nvidia-persistenced >/dev/null 2>&1 || useradd -r -U -d /nonexistent nvidia-persistenced"


@dataclass(frozen=True)
class Driver:
    """One version of the driver."""

    version: str

    @property
    def branch(self) -> int:
        return by_version(self.version)[0]

    @property
    def flavours(self) -> tuple[str, ...]:
        return FLAVOURS if self.branch <= 610 else ("open",)

    def since(self, version: str) -> bool:
        return by_version(self.version) >= by_version(version)

    def libraries(self, manager: str, *names: str) -> dict[str, str]:
        files = {}
        for path in (f"{libraries(manager)}/{name}.so" for name in names):
            files |= {f"{path}.{self.version}": "", f"{path}.1": f"-> {path}.{self.version}"}
        return files

    def with_modules(self, package: Package, flavour: str) -> Package:
        return package.with_dkms("nvidia", self.version, modules(self.version, flavour)).alone("nvidia-dkms")


def modules(version: str, flavour: str, **more: Any) -> dict[str, Data]:
    base = {"version": version, "license": "Dual MIT/GPL" if flavour == "open" else "NVIDIA", "flavour": flavour}
    return {
        "nvidia": {**base, **more},
        "nvidia-uvm": {**base, "depends": ["nvidia"]},
        "nvidia-modeset": {**base, "depends": ["nvidia"]},
        "nvidia-drm": {**base, "depends": ["nvidia_modeset"]},
        "nvidia-peermem": {**base, "depends": ["nvidia", "ib_core"]},
    }


def library_files(version: str, manager: str) -> dict[str, str]:
    """All the libraries together, as a runfile installs them."""
    return Driver(version).libraries(manager, "libcuda", "libnvidia-ml", "libnvidia-cfg")


def unit_text(unit: str, service: list[str], unit_lines: list[str]) -> str:
    """A vendor's unit without its [Install]. The lab adds its reporting, and the wait that udev would give it."""
    lines = ["[Unit]", "After=systemd-modules-load.service", *unit_lines, "[Service]", *service]
    # With the plus, the reporting is root's whatever User= says.
    return "\n".join(lines) + "\n" + reporting(unit).replace("=/", "=+/")


def daemon_unit(unit: str, program: str, after: str = "") -> str:
    return unit_text(unit, ["Type=forking", f"ExecStart=/usr/bin/{program}"], [f"After={after}"] if after else [])


def persistenced_deb(full: str) -> Package:
    """The daemon as a deb of its own. Its packaging is not public, so the unit is the template in NVIDIA's source."""
    service = ["Type=forking", f"ExecStart={TEMPLATE_COMMAND}", "ExecStopPost=/bin/rm -rf /var/run/nvidia-persistenced"]
    return Package(
        "nvidia-persistenced",
        full,
        files={**PERSISTENCED, PERSISTENCED_UNIT: unit_text("nvidia-persistenced", service, []) + INSTALL},
        after_install=ADD_USER,
        before_removal="systemctl disable --now nvidia-persistenced.service || true",
    ).alone("nvidia-persistenced")


def persistenced_rpm(driver: Driver, full: str, depends: list[str]) -> Package:
    """The daemon's RPM, whose unit is root's up to 580.95.05 and a user's from then on.

    The older unit is NVIDIA/yum-packaging-nvidia-persistenced fe5d7c8. That repository ends at 570, and follows
    negativo17/nvidia-persistenced, where ee65bb0 adds the user and a5dc915 the condition.
    """
    service = ["Type=forking", "PIDFile=/run/nvidia-persistenced/nvidia-persistenced.pid", "Restart=always"]
    files, script, conditions = dict(PERSISTENCED), [], []
    if driver.since("580.105.08"):
        service += ["ExecStart=/usr/bin/nvidia-persistenced", "RuntimeDirectory=nvidia-persistenced"]
        service += ["User=nvidia-persistenced", "Group=nvidia-persistenced"]
        files["/usr/lib/sysusers.d/nvidia-persistenced.conf"] = "u nvidia-persistenced - - /run/nvidia-persistenced -\n"
        script.append("systemd-sysusers nvidia-persistenced.conf")
    else:
        service += ["ExecStart=/usr/bin/nvidia-persistenced --verbose"]
    if driver.since("580.178.04"):
        conditions.append("ConditionPathExistsGlob=/dev/nvidia*")
    files[PERSISTENCED_UNIT] = unit_text("nvidia-persistenced", [*service, "TimeoutSec=300"], conditions) + INSTALL
    # systemd's file trigger, and %systemd_postun_with_restart.
    script += ["systemctl daemon-reload", '[ "$1" = 1 ] || systemctl try-restart nvidia-persistenced.service']
    removal = "systemctl --no-reload disable --now nvidia-persistenced.service"
    return Package("nvidia-persistenced", full, depends, files, after_install="\n".join(script), before_removal=removal)
