"""NVIDIA's RDMA stacks: DOCA's repositories, and the archive of MLNX_OFED.

The kernel packages and openibd.service follow the sources of DOCA 3.2.1 and OFED 24.10 as knneth/mlnx-ofa_kernel keeps
them (28502354, 34cb49a2): debian/, mlnx-ofa_kernel.spec and ofed_scripts/. Their scripts' lines in limits.conf and
modprobe.d are left out. The profiles' packaging and mlnxofedinstall are not published. What a profile brings follows
components/install_doca.sh of Azure/azhpc-images 8e9d055f, and the installer knows only --force.
"""

from __future__ import annotations

from dataclasses import replace

from ..guest.files import Data
from ..guest.programs import launcher
from .deb import tarball
from .distribution import DKMS, RDMA_MODULES, rdma_user_space
from .installers import NEEDS_HEADERS, unpack
from .package import Package, Site, dkms_source
from .signing import REFUSED_BY_RPM

DOCA = "linux.mellanox.com/public/repo/doca"
KEY = f"{DOCA}/public_keys/nvidia-doca-debian-gpg-public-key.gpg"
# The version of the OFED in each release, and the last kernel that it compiles for where that is known.
RELEASES = {"3.2.3": ("25.10-3.1.8", None), "3.3.0": ("26.01-1.0.0", "6.17")}
PROFILES = ("doca-ofed", "doca-roce", "doca-networking", "doca-all")
MLNX_OFED = "24.10-3.2.5.0"

# The wait for systemd-modules-load and ExecStartPost are the lab's.
OPENIBD = """[Unit]
Description=openibd - configure Mellanox devices
After=local-fs.target systemd-modules-load.service
Before=network.target remote-fs-pre.target
DefaultDependencies=false

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/etc/init.d/openibd start bootid=%b
ExecStartPost=/opt/lab/bin/unit-started openibd
ExecStop=/etc/init.d/openibd stop
ExecReload=/etc/init.d/openibd restart bootid=%b

[Install]
WantedBy=sysinit.target
"""
DISABLE = "systemctl disable openibd || true\nupdate-rc.d -f openibd remove || true"
INIT_HEADER = """### BEGIN INIT INFO
# Provides: openibd
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
"""
OPENIBD_FILES = {
    "/etc/init.d/openibd": launcher("ofed.openibd") + INIT_HEADER,
    "/etc/infiniband/openib.conf": "ONBOOT=yes\nALLOW_STOP=yes\nFORCE_MODE=no\n",
    "/usr/lib/systemd/system/openibd.service": OPENIBD,
}


def _modules(ofed: str, last_kernel: str | None = None) -> dict[str, Data]:
    own = {"version": ofed, "license": "Dual BSD/GPL", **({"last_kernel": last_kernel} if last_kernel else {})}
    return {name: {**module, **own} for name, module in RDMA_MODULES.items()}


def _openibd(name: str, version: str, needs: list[str]) -> Package:
    return Package(
        name,
        version,
        ["coreutils", "pciutils", "grep", "procps", "lsof", "mlnx-tools >= 5.2.0", *needs],
        OPENIBD_FILES,
        after_install="systemctl daemon-reload\nsystemctl enable openibd",
        before_removal=DISABLE,
    )


def _kernel_debs(version: str, series: str, modules: dict[str, Data]) -> list[Package]:
    tools = _openibd("mlnx-ofed-kernel-utils", version, ["module-init-tools | kmod"])
    source = Package("mlnx-ofed-kernel-dkms", version, [tools.name, "libc6-dev", "gcc"])
    return [tools, source.with_dkms("mlnx-ofed-kernel", series, modules)]


def _kernel_rpms(version: str, series: str, modules: dict[str, Data]) -> list[Package]:
    built = Package("mlnx-ofa_kernel-dkms", version).with_dkms("mlnx-ofa_kernel", series, modules)
    source = Package("mlnx-ofa_kernel-source", version, files=built.files)
    return [
        _openibd("mlnx-ofa_kernel", version, ["module-init-tools"]),
        source,
        replace(built, files={}, depends=[source.exactly, "dkms >= 3.2"]),
    ]


def _release(doca: str, manager: str) -> list[Package]:
    ofed, last_kernel = RELEASES[doca]
    series = ofed.partition("-")[0]
    version = f"{series}.OFED.{ofed.replace('-', '.')}.1-1"
    kernel = (_kernel_debs if manager == "apt" else _kernel_rpms)(version, series, _modules(ofed, last_kernel))
    parts = [
        *kernel,
        # The storage modules are not built here, but their packages hang on the core's.
        *(Package(f"{module}-dkms", version, [kernel[-1].name]) for module in ("iser", "isert", "srp")),
        Package("mlnx-tools", f"{series}-1", files={"/usr/bin/mlnx_qos": launcher("qos.mlnx_qos")}),
        Package("ofed-scripts", version, files={"/usr/bin/ofed_info": f"#!/bin/sh\necho 'OFED-internal-{ofed}:'\n"}),
        *rdma_user_space(manager, f"{series.replace('.', '')}.0.11-1"),
    ]
    needs = [part.exactly for part in parts]
    own_dkms = [] if manager == "apt" else [replace(DKMS, version="3.2.1-1")]
    return [*parts, *own_dkms, *(Package(profile, f"{doca}-019000", needs) for profile in PROFILES)]


def _system_name(system: Data, minor: bool) -> str:
    release = system["release"]
    if release["ID"] == "rocky":
        return f"rhel{release['VERSION_ID'] if minor else release['VERSION_ID'].partition('.')[0]}"
    return release["ID"] + release["VERSION_ID"]


def sites(machine: Data) -> list[Site]:
    system, found = machine["os"], [_mlnx_ofed_site(machine)]
    if system["release"]["ID"] not in ("ubuntu", "debian", "rocky"):
        return found
    arch = "arm64-sbsa" if machine["arch"] == "aarch64" else "x86_64"
    for doca in RELEASES:
        path = f"{DOCA}/{doca}/{_system_name(system, minor=False)}/{arch}"
        # The key was rotated in 2026. The old file holds keys of 2013 to 2018, which sign none of these.
        keys = {
            f"{DOCA}/GPG-KEY-Mellanox.pub": REFUSED_BY_RPM,
            KEY: "doca",
            f"{DOCA}/public_keys/nvidia-doca-rpm-gpg-public-key.asc": "doca",
            f"{path}/doca_keyring.gpg": "doca",
        }
        layout = "flat" if system["manager"] == "apt" else "rpm"
        found.append(Site(path, layout, "doca", _release(doca, system["manager"]), keys))
    return found


def _mlnx_ofed_site(machine: Data) -> Site:
    name = f"MLNX_OFED_LINUX-{MLNX_OFED}-{_system_name(machine['os'], minor=True)}-{machine['arch']}"
    files = {**OPENIBD_FILES, **dkms_source("mlnx-ofed-kernel", "24.10", _modules("24.10-3.2.5"))}
    files["/usr/bin/ofed_info"] = f"#!/bin/sh\necho 'MLNX_OFED_LINUX-{MLNX_OFED} (OFED-24.10-3.2.5):'\n"
    asks = """case " $* " in *" --force "*) ;; *) echo 'Do you want to continue?[y/N]:' >&2; exit 1 ;; esac\n"""
    files["/usr/sbin/ofed_uninstall.sh"] = (
        f"#!/bin/sh\n{asks}{DISABLE}\ndkms remove mlnx-ofed-kernel/24.10 --all\n"
        f"rm -f {' '.join(files)} /usr/sbin/ofed_uninstall.sh\n"
    )
    script = (
        f"#!/bin/sh\nset -e\n{asks}{NEEDS_HEADERS}{unpack(files)}"
        f"/opt/lab/bin/dkms-register mlnx-ofed-kernel 24.10\nsystemctl enable openibd\n"
    )
    archive = tarball({"/mlnxofedinstall": script}, prefix=name)
    return Site(f"content.mellanox.com/ofed/MLNX_OFED-{MLNX_OFED}", "files", "doca", files={f"{name}.tgz": archive})
