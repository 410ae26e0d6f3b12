"""NVIDIA's container toolkit."""

from __future__ import annotations

from ..guest.programs import launcher
from .package import Package

TOOLKITS = ["1.19.0", "1.20.0"]
CDI_REFRESH = """[Unit]
ConditionPathExists=/usr/bin/nvidia-smi
[Service]
Type=oneshot
ExecCondition=/usr/sbin/modinfo -n nvidia
ExecStart=/usr/bin/nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml
"""


def packages() -> list[Package]:
    found = []
    for full in (f"{version}-1" for version in TOOLKITS):
        files = {
            "/usr/bin/nvidia-ctk": launcher("toolkit.ctk"),
            "/usr/bin/nvidia-container-runtime": '#!/bin/sh\nexec runc "$@"\n',
            "/etc/nvidia-container-runtime/config.toml": '[nvidia-container-runtime]\nmode = "auto"\n',
        }
        base, library = (
            Package("nvidia-container-toolkit-base", full, files=files),
            Package("libnvidia-container1", full),
        )
        base = base.with_service("nvidia-cdi-refresh", CDI_REFRESH, enabled=True)
        tools = Package("libnvidia-container-tools", full, [library.exactly])
        found += [base, library, tools, Package("nvidia-container-toolkit", full, [base.exactly, tools.exactly])]
    return found
