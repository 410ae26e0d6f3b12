"""NVIDIA's driver and its companions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..guest.files import Data
from ..guest.programs import launcher
from ..guest.provision import reporting
from . import toolkit
from .package import Package, Site, libraries

VERSIONS = ["535.183.01", "570.133.20", "570.172.08", "580.105.08", "580.178.04", "595.91.07", "610.57.04"]
CUDA = "developer.download.nvidia.com/compute/cuda/repos"
CONTAINER = "nvidia.github.io/libnvidia-container"
DISTROS = {
    "ubuntu-22.04": ("ubuntu2204", "3bf863cc.pub"),
    "ubuntu-24.04": ("ubuntu2404", "3bf863cc.pub"),
    "debian-12": ("debian12", "3bf863cc.pub"),
    "rocky-9": ("rhel9", "D42D0685.pub"),
    "amazon-2023": ("amzn2023", "D42D0685.pub"),
    "sles-15": ("sles15", "D42D0685.pub"),
}
FLAVOURS = ("open", "proprietary")
BLACKLIST = {"/usr/lib/modprobe.d/nvidia-graphics-drivers.conf": "blacklist nouveau\n"}
SMI = {"/usr/bin/nvidia-smi": launcher("nvidia.smi")}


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
    names = [f"{libraries(manager)}/{name}.so" for name in ("libcuda", "libnvidia-ml")]
    return {f"{name}.{version}": "" for name in names} | {f"{name}.1": f"-> {name}.{version}" for name in names}


def daemon_unit(unit: str, program: str, after: str = "") -> str:
    order = f"[Unit]\nAfter=systemd-modules-load.service {after}\n"
    return f"{order}[Service]\nType=forking\nExecStart=/usr/bin/{program}\n{reporting(unit)}"


def _daemon(package: Package, unit: str, program: str, start: str, after: str = "") -> Package:
    files = {**package.files, f"/usr/bin/{program}": start}
    return replace(package, files=files).with_service(unit, daemon_unit(unit, program, after))


def _persistenced(name: str, full: str) -> Package:
    daemon = "nvidia-persistenced"
    package = Package(name, full, files={f"/usr/bin/{daemon}": launcher("nvidia.persistenced")})
    command = daemon + " --no-persistence-mode" * ("ubuntu" in full)
    return package.with_service(daemon, daemon_unit(daemon, command)).alone(daemon)


def _companions(version: str, full: str, suffix: str, fabric_manager: str) -> list[Package]:
    """Nothing ties them to the driver's version, which is how they drift apart in the field."""
    config = {"/usr/share/nvidia/nvswitch/fabricmanager.cfg": "FABRIC_MODE=0\n"}
    manager = Package(fabric_manager, full, files=config).alone("nvidia-fabricmanager")
    start = launcher("nvidia.fabric_manager", version)
    found = [
        _daemon(manager, "nvidia-fabricmanager", "nv-fabricmanager", start, "openibd.service"),
        Package(f"libnvidia-nscq{suffix}", full).alone("libnvidia-nscq"),
    ]
    if int(version[:3]) >= 570:
        imex = Package(f"nvidia-imex{suffix}", full, files={"/etc/nvidia-imex/config.cfg": ""}).alone("nvidia-imex")
        found.append(_daemon(imex, "nvidia-imex", "nvidia-imex", launcher("nvidia.imex", version)))
        found.append(Package(f"libnvsdm{suffix}", full).alone("libnvsdm"))
    return found


def _pinning(version: str, name: str) -> Package:
    patterns = "*nvidia* cuda-drivers* libnvsdm*"
    files = {
        "/etc/apt/preferences.d/nvidia-driver-pin": f"Package: {patterns}\nPin: version {name}*\nPin-Priority: 1000\n"
    }
    return Package(f"nvidia-driver-pinning-{name}", f"{version}-1", files=files).alone("nvidia-driver-pinning")


def _ubuntu(version: str, full: str, suffix: str, persistenced: bool) -> list[Package]:
    """The layout of NVIDIA's repository and, with the suffix -B-server, of Ubuntu's own archive."""
    common = Package(f"nvidia-kernel-common{suffix}", full, files=BLACKLIST).alone("nvidia-kernel-common")
    needs = [common.exactly] + [f"nvidia-persistenced >= {version}"] * persistenced
    compute = Package(f"libnvidia-compute{suffix}", full, needs, library_files(version, "apt")).alone(
        "libnvidia-compute"
    )
    if persistenced:
        tools = [_persistenced("nvidia-persistenced", full), Package(f"nvidia-compute-utils{suffix}", full)]
    else:
        tools = [_persistenced(f"nvidia-compute-utils{suffix}", full)]
    if suffix:
        tools.append(Package(f"nvidia-utils{suffix}", full, [compute.exactly], SMI).alone("nvidia-smi"))
    else:
        compute, tools = replace(compute, files={**compute.files, **SMI}).alone("nvidia-smi"), tools[:1]
    found = [common, compute, *tools]
    for flavour in FLAVOURS:
        name = f"nvidia-dkms{suffix}{'-open' * (flavour == 'open')}"
        if suffix == "-535" and flavour == "open":
            name = "nvidia-kernel-open-535"
        module = Package(name, full, [common.exactly], provides=[f"nvidia-dkms-kernel = {full}"])
        found.append(module.with_dkms("nvidia", version, modules(version, flavour)).alone("nvidia-dkms"))
    return found


def _ubuntu_cuda(version: str) -> list[Package]:
    branch = int(version[:3])
    full, suffix = f"{version}-{'1ubuntu1' if branch >= 580 else '0ubuntu1'}", f"-{branch}" * (branch < 590)
    *user_space, open_module, closed_module = found = _ubuntu(version, full, suffix, persistenced=branch >= 580)
    needs = [package.exactly for package in user_space]
    if branch == 535:
        return [*found, Package("cuda-drivers-535", f"{version}-1", [*needs, f"nvidia-dkms-kernel = {full}"])]
    return [
        *found,
        Package(f"nvidia-open{suffix}", full, [*needs, open_module.exactly]),
        Package(f"cuda-drivers{suffix}", full, [*needs, closed_module.exactly]),
    ]


def archive_driver(version: str) -> list[Package]:
    """One driver as Ubuntu's own archive packages it, without the signed modules."""
    branch = version[:3]
    full, suffix = f"{version}-0ubuntu1", f"-{branch}-server"
    _, compute, tools, _, *sources = packages = _ubuntu(version, full, suffix, persistenced=False)
    found = packages + _companions(version, full, f"-{branch}", f"nvidia-fabricmanager-{branch}")
    for flavour, source in zip(FLAVOURS, sources, strict=True):
        name = suffix + "-open" * (flavour == "open")
        headless = Package(f"nvidia-headless-no-dkms{name}", full, [compute.exactly, tools.exactly])
        found += [headless, Package(f"nvidia-headless{name}", full, [headless.exactly, source.exactly])]
    return found


def _debian_or_el(version: str, manager: str) -> list[Package]:
    """No branch in any name: a pinning package or a module stream holds it."""
    full = f"{version}-1" if manager == "apt" else f"3:{version}-1.el9"
    names = ("nvidia-kernel-open-dkms", "nvidia-kernel-dkms")
    names = names if manager == "apt" else ("kmod-nvidia-open-dkms", "kmod-nvidia-latest-dkms")
    daemon = _persistenced("nvidia-persistenced", full)
    files = {**library_files(version, manager), **SMI, **BLACKLIST}
    cuda = Package("nvidia-driver-cuda", full, [daemon.exactly], files)
    found = [daemon, cuda]
    for flavour, name, top in zip(FLAVOURS, names, ("nvidia-open", "cuda-drivers"), strict=True):
        module = Package(name, full).with_dkms("nvidia", version, modules(version, flavour)).alone("nvidia-dkms")
        found += [module, Package(top, full, [cuda.exactly, module.exactly])]
    return found


def _in_streams(package: Package, version: str) -> Package:
    both = {"open": [f"{version[:3]}-open", "open-dkms"], "closed": [f"{version[:3]}-dkms", "latest-dkms"]}
    kinds = ["open"] if "open" in package.name else both
    kinds = ["closed"] if package.name in ("cuda-drivers", "kmod-nvidia-latest-dkms") else kinds
    return replace(package, streams=[f"nvidia-driver:{stream}" for kind in kinds for stream in both[kind]])


def _sles(version: str) -> list[Package]:
    generation, full = "G06" if int(version[:3]) < 590 else "G07", f"{version}-1"
    compute = Package(f"nvidia-compute-{generation}", full, files={**library_files(version, "zypper"), **BLACKLIST})
    tools = Package(f"nvidia-compute-utils-{generation}", full, [compute.exactly], SMI).alone("nvidia-smi")
    found = [compute.alone("nvidia-compute"), tools, _persistenced("nvidia-persistenced", full)]
    for flavour in FLAVOURS if generation == "G06" else ["open"]:
        module = Package(f"nvidia-{'open-' * (flavour == 'open')}driver-{generation}", full)
        found.append(module.with_dkms("nvidia", version, modules(version, flavour)).alone("nvidia-dkms"))
    return found


def _driver(system: Data, version: str) -> list[Package]:
    branch, manager = int(version[:3]), system["manager"]
    suffix = f"-{branch}" * (branch < 580)
    name = "nvidia-fabric-manager" if suffix and manager != "apt" else f"nvidia-fabricmanager{suffix}"
    companions = _companions(version, f"{version}-1", suffix, name)
    if manager == "zypper":
        return _sles(version) + companions if branch >= 570 else []
    if manager == "dnf":
        return [_in_streams(package, version) for package in _debian_or_el(version, manager) + companions]
    driver = _ubuntu_cuda(version) if system["release"]["ID"] == "ubuntu" else _debian_or_el(version, manager)
    return driver + companions + [_pinning(version, name) for name in (str(branch), version) if branch >= 570]


def _unbound_to_the_driver() -> list[Package]:
    start = launcher("nvidia.host_engine")
    core = _daemon(Package("datacenter-gpu-manager-4-core", "1:4.4.1-1"), "nvidia-dcgm", "nv-hostengine", start)
    fs = Package("nvidia-fs-dkms", "2.26.6-1")
    return [
        Package("nvlsm", "2025.06.6-1", files={"/opt/nvidia/nvlsm/sbin/nvlsm": "#!/bin/sh\n"}),
        core,
        *(Package(f"datacenter-gpu-manager-4-cuda{cuda}", core.version, [core.exactly]) for cuda in (12, 13)),
        fs.with_dkms("nvidia-fs", "2.26.6", {"nvidia-fs": {"version": "2.26.6", "depends": ["nvidia"]}}),
        Package("nvidia-gds", "13.0.2-1", ["nvidia-fs-dkms"]),
    ]


def sites(machine: Data) -> list[Site]:
    system, arm = machine["os"], machine["arch"] == "aarch64"
    (distro, key_file), apt = DISTROS[system["name"]], system["manager"] == "apt"
    base, layout = f"{CUDA}/{distro}/{'sbsa' if arm else 'x86_64'}", "flat" if apt else "rpm"
    packages = [package for version in VERSIONS for package in _driver(system, version)]
    packages = [package for package in packages if not (arm and package.name.startswith("libnvsdm"))]
    keys = dict.fromkeys([f"{base}/{key_file}", *[f"{base}/cuda-archive-keyring.gpg"] * apt], "cuda")
    entry = f"[cuda-{distro}]\nbaseurl=https://{base}\nenabled=1\ngpgcheck=1\ngpgkey=https://{base}/{key_file}\n"
    files = {f"cuda-{distro}.repo": entry.encode()} if layout == "rpm" else {}
    # A node's dpkg and rpm are the host's, whatever the machine claims, so both spellings are served.
    places = ["deb/amd64", "deb/arm64"] if apt else ["rpm/x86_64", "rpm/aarch64"]
    return [
        Site(base, layout, "cuda", packages + _unbound_to_the_driver() + toolkit.packages(), keys, files),
        *(
            Site(
                f"{CONTAINER}/stable/{place}", layout, "toolkit", toolkit.packages(), {f"{CONTAINER}/gpgkey": "toolkit"}
            )
            for place in places
        ),
    ]
