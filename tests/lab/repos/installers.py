"""NVIDIA's runfiles, and the pieces of shell that all the vendors' installers share."""

from __future__ import annotations

import posixpath
import shlex

from ..guest.programs import launcher
from .nvidia import SMI, daemon_unit, library_files, modules
from .package import Site, dkms_source, unit_file

RUNFILE_VERSION = "580.105.08"
GRID_RUNFILE = f"files.lab.invalid/NVIDIA-Linux-x86_64-{RUNFILE_VERSION}-grid.run"
RUNFILE = f"us.download.nvidia.com/tesla/{RUNFILE_VERSION}/NVIDIA-Linux-x86_64-{RUNFILE_VERSION}.run"

NEEDS_HEADERS = """[ -e "/lib/modules/$(cat /proc/sys/kernel/osrelease)/build" ] ||
  { echo 'ERROR: Unable to find the kernel source tree for the currently running kernel.' >&2; exit 1; }
"""


def unpack(files: dict[str, str]) -> str:
    lines = []
    for path, text in files.items():
        lines.append(f"mkdir -p {posixpath.dirname(path)}")
        lines.append(
            f"ln -sf {text[3:]} {path}" if text.startswith("-> ") else f"printf %s {shlex.quote(text)} > {path}"
        )
        lines += [f"chmod 755 {path}"] * text.startswith("#!")
    return "\n".join(lines) + "\n"


def runfile(version: str = RUNFILE_VERSION, grid: bool = True) -> str:
    files = {**SMI, **library_files(version, "apt"), "/usr/bin/nvidia-persistenced": launcher("nvidia.persistenced")}
    files["/usr/bin/nvidia-installer"] = f"#!/bin/sh\necho 'nvidia-installer:  version {version}'\n"
    files["/var/lib/nvidia/log"] = f"{version}\n"
    if grid:
        files["/usr/bin/nvidia-gridd"] = launcher("nvidia.gridd")
        files["/usr/lib/systemd/system/nvidia-gridd.service"] = unit_file(daemon_unit("nvidia-gridd", "nvidia-gridd"))
        files["/etc/nvidia/gridd.conf.template"] = "# /etc/nvidia/gridd.conf.template\nFeatureType=0\n"
    files["/usr/bin/nvidia-uninstall"] = (
        f"#!/bin/sh\n{'systemctl disable --now nvidia-gridd' * grid}\ndkms remove nvidia/{version} --all\n"
        f"rm -rf {' '.join(files)} /usr/src/nvidia-{version} /usr/bin/nvidia-uninstall\n"
    )
    sources = {
        kind: unpack(dkms_source("nvidia", version, modules(version, kind, grid=grid)))
        for kind in ("open", "proprietary")
    }
    return f"""#!/bin/sh
set -e
case " $* " in *" --version "*|*" --info "*)
  echo 'NVIDIA Accelerated Graphics Driver for Linux-x86_64 {version}'; exit ;; esac
case " $* " in *" --silent "*|*" -s "*) ;; *) echo 'ERROR: There is no terminal to ask on.' >&2; exit 1 ;; esac
for tool in gcc make dkms; do
  command -v $tool >/dev/null || {{ echo "ERROR: Unable to find the development tool $tool." >&2; exit 1; }}
done
{NEEDS_HEADERS}if [ -d /sys/module/nouveau ]; then
  case " $* " in *" --no-nouveau-check "*|*" -z "*) ;;
    *) echo 'ERROR: The Nouveau kernel driver is currently in use by your system.' >&2; exit 1 ;; esac
fi
[ ! -x /usr/bin/nvidia-uninstall ] || /usr/bin/nvidia-uninstall
{unpack(files)}case " $* " in *"=proprietary "*) {sources["proprietary"]};; *) {sources["open"]};; esac
/opt/lab/bin/dkms-register nvidia {version}
{"mkdir -p /etc/nvidia/ClientConfigToken; systemctl enable nvidia-gridd" * grid}
"""


def runfile_sites() -> list[Site]:
    return [
        Site(posixpath.dirname(path), "files", "cuda", files={posixpath.basename(path): runfile(grid=grid).encode()})
        for path, grid in ((GRID_RUNFILE, True), (RUNFILE, False))
    ]
