"""NVIDIA's container toolkit. From `packaging/` of NVIDIA/nvidia-container-toolkit at each version's tag."""

from __future__ import annotations

from ..guest.files import by_version
from ..guest.programs import launcher
from .package import Package, unit_file

TOOLKITS = ["1.17.8", "1.19.0", "1.20.0"]
REFRESH = "nvidia-cdi-refresh"
# The real condition looks into modules.dep, which the lab's kernels lack.
REFRESH_SERVICE = """[Unit]
ConditionPathExists=/usr/bin/nvidia-smi
ConditionPathExists=/usr/bin/nvidia-ctk
StartLimitBurst=5
StartLimitIntervalSec=10s
[Service]
Type=oneshot
Environment=NVIDIA_CTK_CDI_OUTPUT_FILE_PATH=/var/run/cdi/nvidia.yaml
ExecCondition=/usr/sbin/modinfo -n nvidia
ExecStart=/usr/bin/nvidia-smi -L
ExecStart=/usr/bin/nvidia-ctk cdi generate
Restart=on-failure
RestartSec=1s
"""
REFRESH_PATH = "[Path]\nPathChanged=/usr/bin/nvidia-ctk\n"
UNITS = f"{REFRESH}.path {REFRESH}.service"
CONFIGURE = "nvidia-ctk --quiet config --config-file=/etc/nvidia-container-runtime/config.toml --in-place"
NOTHING = "#!/bin/sh\n"


def _runtime(version: str) -> str:
    """Only `create` changes anything, so the other verbs are spared Python's start."""
    return (
        '#!/bin/sh\ncase " $* " in\n'
        f'*" create "*) exec /opt/lab/bin/nvidia-runtime {version} "$@" ;;\n'
        'esac\nexec runc "$@"\n'
    )


def _base(version: str) -> Package:
    """Its configuration is in no package: the install script writes it, and it stays after a purge."""
    name, full = "nvidia-container-toolkit-base", f"{version}-1"
    files = {
        "/usr/bin/nvidia-ctk": launcher("toolkit.ctk"),
        "/usr/bin/nvidia-container-runtime": _runtime(version),
        "/usr/bin/nvidia-cdi-hook": NOTHING,
    }
    if by_version(version) < [1, 18]:
        return Package(name, full, files=files, after_install=CONFIGURE)
    folder = "/usr/lib/systemd/system" if by_version(version) >= [1, 20] else "/etc/systemd/system"
    files[f"{folder}/{REFRESH}.service"] = unit_file(REFRESH_SERVICE)
    files[f"{folder}/{REFRESH}.path"] = unit_file(REFRESH_PATH)
    start = f"{CONFIGURE}\nsystemctl daemon-reload\nsystemctl reenable {UNITS}\nsystemctl start {UNITS} || true"
    stop = f"systemctl disable --now {UNITS} || true"
    return Package(name, full, files=files, after_install=start, before_removal=stop)


def packages() -> list[Package]:
    found = []
    for version in TOOLKITS:
        base = _base(version)
        library = Package("libnvidia-container1", base.version)
        cli, hook = {"/usr/bin/nvidia-container-cli": NOTHING}, {"/usr/bin/nvidia-container-runtime-hook": NOTHING}
        tools = Package("libnvidia-container-tools", base.version, [library.exactly], cli)
        whole = Package("nvidia-container-toolkit", base.version, [base.exactly, tools.exactly], hook)
        found += [base, library, tools, whole]
    return found
