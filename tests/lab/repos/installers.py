"""Installers that are no packages: NVIDIA's runfiles, and the tarballs of MLNX_OFED and EFA."""

from __future__ import annotations

import posixpath
import shlex

from ..guest.files import Data
from ..guest.programs import launcher
from .deb import tarball
from .nvidia import SMI, daemon_unit, library_files, modules
from .package import Site, dkms_source, unit_file
from .vendors import OPENIBD, OPENIBD_FILES, ofed_modules

RUNFILE_VERSION = "580.105.08"
GRID_RUNFILE = f"files.lab.invalid/NVIDIA-Linux-x86_64-{RUNFILE_VERSION}-grid.run"
RUNFILE = f"us.download.nvidia.com/tesla/{RUNFILE_VERSION}/NVIDIA-Linux-x86_64-{RUNFILE_VERSION}.run"
EFA = "efa-installer.amazonaws.com"
# The installer's version, and its kernel module's.
EFA_RELEASES = {"1.47.0": "3.0.0", "1.48.0": "3.0.1", "1.51.0": "3.1.0"}

NEEDS_HEADERS = """[ -e "/lib/modules/$(cat /proc/sys/kernel/osrelease)/build" ] ||
  { echo 'ERROR: Unable to find the kernel source tree for the currently running kernel.' >&2; exit 1; }
"""


def _unpack(files: dict[str, str]) -> str:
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
        kind: _unpack(dkms_source("nvidia", version, modules(version, kind, grid=grid)))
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
{_unpack(files)}case " $* " in *"=proprietary "*) {sources["proprietary"]};; *) {sources["open"]};; esac
/opt/lab/bin/dkms-register nvidia {version}
{"mkdir -p /etc/nvidia/ClientConfigToken; systemctl enable nvidia-gridd" * grid}
"""


def _efa_installer(version: str, module: str) -> bytes:
    driver = dkms_source("efa", module, {"efa": {"version": f"{module}g", "depends": ["ib_uverbs"]}})
    driver["/opt/amazon/efa_installed_packages"] = f"# EFA installer version: {version}\n"
    rest = {
        "/opt/amazon/efa/bin/fi_info": "#!/bin/sh\nls /sys/class/infiniband\n",
        "/opt/amazon/efa/lib/libfabric.so.1": "",
    }
    rest["/opt/amazon/ofi-nccl/lib/libnccl-net.so"] = ""
    install = "apt-get install -y dkms rdma-core || dnf install -y dkms rdma-core || zypper -n install dkms rdma-core"
    script = f"""#!/bin/sh
set -e
case " $* " in *" -y "*|*" --yes "*) ;; *) echo 'Please confirm that you want to proceed' >&2; exit 1 ;; esac
[ -f ./efa_installer.sh ] || {{ echo 'Run the installer from its own folder.' >&2; exit 1; }}
{NEEDS_HEADERS}command -v dkms >/dev/null || {install}
{_unpack(driver)}/opt/lab/bin/dkms-register efa {module}
case " $* " in *" --minimal "*) ;; *) {_unpack(rest)};; esac
modprobe -r efa && modprobe efa || echo 'Please reboot to load the EFA module.'
"""
    return tarball({"/efa_installer.sh": script}, prefix="aws-efa-installer")


def efa_site() -> Site:
    files = {f"aws-efa-installer-{version}.tar.gz": _efa_installer(version, m) for version, m in EFA_RELEASES.items()}
    files["aws-efa-installer-latest.tar.gz"] = list(files.values())[-1]
    return Site(EFA, "files", "efa", keys={f"{EFA}/aws-efa-installer.key": "efa"}, files=files, signed=list(files))


def mlnx_ofed_site(machine: Data) -> Site:
    version = "24.10-3.2.5.0"
    system = machine["os"]["release"]["ID"].replace("rocky", "rhel") + machine["os"]["release"]["VERSION_ID"]
    name = f"MLNX_OFED_LINUX-{version}-{system}-{machine['arch']}"
    files = {**OPENIBD_FILES, **dkms_source("mlnx-ofed-kernel", "24.10", ofed_modules("24.10-3.2.5"))}
    files["/usr/lib/systemd/system/openibd.service"] = unit_file(OPENIBD)
    files["/usr/bin/ofed_info"] = f"#!/bin/sh\necho 'MLNX_OFED_LINUX-{version} (OFED-24.10-3.2.5):'\n"
    files["/usr/sbin/ofed_uninstall.sh"] = (
        "#!/bin/sh\nsystemctl disable openibd\ndkms remove mlnx-ofed-kernel/24.10 --all\n"
        f"rm -f {' '.join(files)} /usr/sbin/ofed_uninstall.sh\n"
    )
    script = f"""#!/bin/sh
set -e
case " $* " in *" --force "*) ;; *) echo 'Do you want to continue?[y/N]:' >&2; exit 1 ;; esac
{NEEDS_HEADERS}{_unpack(files)}/opt/lab/bin/dkms-register mlnx-ofed-kernel 24.10
systemctl enable openibd
"""
    archive = tarball({"/mlnxofedinstall": script}, prefix=name)
    return Site(f"content.mellanox.com/ofed/MLNX_OFED-{version}", "files", "doca", files={f"{name}.tgz": archive})


def runfile_sites() -> list[Site]:
    return [
        Site(posixpath.dirname(path), "files", "cuda", files={posixpath.basename(path): runfile(grid=grid).encode()})
        for path, grid in ((GRID_RUNFILE, True), (RUNFILE, False))
    ]
