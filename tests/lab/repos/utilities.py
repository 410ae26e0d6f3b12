"""The distribution's packages that the vendors' packages depend on, and whose content no test needs."""

from __future__ import annotations

from .package import Package

NAMES = ("autoconf", "automake", "cmake", "jq", "lsof")
ON_APT = ("initramfs-tools", "kmod", "libc6-dev")
# The image has these. To rpm they have to come from some package.
ON_RPM = ("coreutils", "grep", "module-init-tools", "procps")


def packages(manager: str) -> list[Package]:
    return [Package(name, "1-1") for name in (*NAMES, *(ON_APT if manager == "apt" else ON_RPM))]
