"""The driver, RDMA stack and toolkit that a machine already has, and who put them there."""

from __future__ import annotations

import re

from .._claim import DRAINED, is_claimed
from .._errors import FleetError
from .._hardware.vendors import VENDORS
from .._host import Host
from .._installed import dpkg_status, rpm_database
from .._program import CHECK, digest_of
from .._resources import Resource
from .._state import Record, State
from .._versions import dpkg_order, upstream, without_epoch
from .shapes import Component, ComponentName, Driver, OperatingSystem, Rdma, Rollback, Stack

# Packages that carry the driver's version, the most telling first.
_NVIDIA = (
    r"nvidia-dkms.*|nvidia-(open-)?kernel(-open)?-dkms|kmod-nvidia.*|nvidia-(open-)?driver-G0\d.*|dkms-nvidia",
    r"nvidia-headless.*|nvidia-kernel-open-\d+|nvidia-open(-\d+)?|cuda-drivers(-\d+)?|cuda-open(-hwe)?",
    r"linux-modules-nvidia-.*",
)
# What follows the driver's version in the packages that we manage. Anyone who rebuilds them adds a mark there.
_REVISIONS = {
    "vendor": r"-\d+(ubuntu[1-9]\d*|\.el\d+(_\d+)?|\.amzn2023)?",
    "distribution": r"-\d+(ubuntu[\d.]+|([~+](deb|bpo)[\du+]+)*)|[-_].*\.azl\d+",
}
# The modules of RPM Fusion, of negativo17 and of the RHEL family's own repositories, whose revisions have no mark.
_OTHERS = {"akmod-nvidia", "dkms-nvidia", "kmod-nvidia", "kmod-nvidia-open"}
_TOOLKITS = tuple(vendor.toolkit for vendor in VENDORS.values())
_OPERATOR_TRACES: dict[ComponentName, str] = {
    "driver": "/run/nvidia/driver/usr/bin/nvidia-smi",
    "rdma": "/run/mellanox/drivers/.driver-ready",
    "toolkit": "/usr/local/nvidia/toolkit",
}


def read_stack(host: Host, system: OperatingSystem) -> Stack:
    packages, state = _packages(host, system), _state(host)
    records, point = (state.records, state.rollback) if state else ({}, None)
    found: Stack = {
        "driver": _driver(host, packages, records),
        "rdma": _rdma(host, packages, records),
        "toolkit": {"version": next((upstream(packages[name]) for name in _TOOLKITS if name in packages), None)},
    }
    vendors_rdma = found["rdma"]["stack"] not in (None, "inbox")
    for name, trace in _OPERATOR_TRACES.items():
        component: Component = found[name]
        component["ours"] = any(f"{kind}:{name}" in records for kind in ("packages", "installer", "hold"))
        component["present"] = bool(component["version"]) or (name == "rdma" and vendors_rdma)
        component["operator"] = host.exists(trace)
    found["driver"]["library"] = _library(host)
    # Where the state file can't be read, a rollback must go on to the plan's refusal.
    rollback: Rollback | None = {"time": point.get("time", 0) if point else 0} if point or state is None else None
    kept = state.good.get("settings", {}) if state and state.good else {}
    verified = state.good_resources() if state else []
    return {
        **found,
        "dcgm": _dcgm(packages),
        "drained": host.exists(DRAINED),
        "testing": is_claimed(host),
        "check": digest_of(host, CHECK),
        "rollback": rollback,
        "sysctls": _sysctls(verified),
        "settings": {**kept, **records.get("gpu:settings", {}).get("declared", {})},
        "kernel_flavour": _kernel_flavour(packages),
        "rails": next((r["network"]["rails"] for r in verified if r["type"] == "rails"), []),
    }


def is_vendors_build(version: str) -> bool:
    """Whether a package's version has a revision as NVIDIA's own have."""
    return bool(re.fullmatch(_REVISIONS["vendor"], without_epoch(version)[len(upstream(version)) :]))


def _dcgm(packages: dict[str, str]) -> dict[str, str]:
    """The versions of DCGM and of its exporter, where they are installed."""
    names = {"dcgm": r"datacenter-gpu-manager(-4-.*)?", "exporter": "datacenter-gpu-manager-exporter"}
    return {part: upstream(packages[name]) for name in packages for part in names if re.fullmatch(names[part], name)}


def _sysctls(verified: list[Resource]) -> list[str]:
    """The names of the sysctls with which the host was last verified, but for those of its rails."""
    resources = [r for r in verified if r["type"] == "sysctl" and r["component"] != "rails"]
    return sorted({name for resource in resources for name in resource["settings"]})


def _packages(host: Host, system: OperatingSystem) -> dict[str, str]:
    if system["family"] == "debian":
        gone = ("not-installed", "config-files")
        return {name: version for name, _want, state, version in dpkg_status(host) if state not in gone}
    if system["immutable"] or system["family"] == "other" or (host.live and not host.which("rpm")):
        return {}
    try:
        return {name: versions[-1] for name, versions in rpm_database(host).items()}
    except FleetError:
        return {}


def _state(host: Host) -> State | None:
    """The state file, or None if it can't be read. The facts go on without it, and the plan refuses it."""
    try:
        return State(host)
    except FleetError:
        return None


def _library(host: Host) -> str | None:
    """The version of NVIDIA's management library, which must be the loaded module's."""
    paths = [path for folder in ("lib*", "lib/*") for path in host.glob(f"/usr/{folder}/libnvidia-ml.so.*.*")]
    return paths[-1].split(".so.")[1] if paths else None


def _source(packages: dict[str, str], name: str, words: str, managed: bool) -> str:
    """Whose driver this is, by its most telling package. One that we already manage may have any revision."""
    version = without_epoch(packages[name])
    # NVIDIA's packages for Debian share names with Debian's own, which has neither of these two.
    debian = "nvidia-smi" in packages and not {"nvidia-driver-cuda", "cuda-drivers"} & set(packages)
    source = "distribution" if debian or "-server" in words or "azl" in version else "vendor"
    # SUSE signs the modules for NVIDIA's repository, and gives them its kernel's version.
    known = "-signed-" in name or re.fullmatch(_REVISIONS[source], version[len(upstream(version)) :])
    desktop = source == "vendor" and "0ubuntu0" in version
    return source if (known or managed) and not desktop and not _OTHERS & set(packages) else "other"


def _kernel_flavour(packages: dict[str, str]) -> str | None:
    """The name under which apt brings new kernels: generic for linux-image-generic. Of several, the newest's."""
    for part in ("image", "headers"):
        names = [name for name in packages if re.fullmatch(rf"linux-{part}-(?!\d|unsigned-|extra-).*(?<!-dbg)", name)]
        if names:
            return max(names, key=lambda name: dpkg_order(packages[name])).split("-", 2)[2]
    return None


def _driver(host: Host, packages: dict[str, str], records: dict[str, Record]) -> Driver:
    loaded = host.value("/sys/module/nvidia/version") or None
    record = records.get("packages:driver", {})
    names = [name for pattern in _NVIDIA for name in packages if re.fullmatch(pattern, name)]
    if names and not names[0].startswith("linux-"):
        words = " ".join(names)
        return {
            "version": upstream(packages[names[0]]),
            "loaded": loaded,
            "module": "open" if "open" in words else "proprietary",
            "source": _source(
                packages, names[0], words, managed="packages:driver" in records or "hold:driver" in records
            ),
            "build": "precompiled"
            if re.search(r"no-dkms|signed|kmod-nvidia-\d|cuda-open", words) and "nvidia-dkms" not in words
            else "dkms",
        }
    if host.exists("/usr/bin/nvidia-uninstall"):
        return {
            "version": _library(host) or records.get("installer:driver", {}).get("version") or loaded,
            "loaded": loaded,
            "source": "runfile",
        }
    if not record and host.exists("/usr/bin/nvidia-smi") and loaded:
        return {"version": loaded, "loaded": loaded, "source": "other"}
    gaudi = packages.get("habanalabs-dkms") or packages.get("habanalabs")
    if gaudi:
        return {"version": re.sub(r"\.el\d+$", "", without_epoch(gaudi)), "loaded": None}
    if "amdgpu-dkms" in packages:
        return {
            "version": record.get("edition") or _in_sources(host, r"/amdgpu/([\d.]+)/") or "unknown",
            "loaded": None,
        }
    return {"version": record.get("edition") or record.get("version"), "loaded": loaded}


def _in_sources(host: Host, pattern: str) -> str | None:
    folders = ("/etc/apt/sources.list.d", "/etc/yum.repos.d", "/etc/zypp/repos.d")
    match = re.search(pattern, "\n".join(host.value(path) for folder in folders for path in host.glob(f"{folder}/*")))
    return match.group(1) if match else None


def _rdma(host: Host, packages: dict[str, str], records: dict[str, Record]) -> Rdma:
    record = records.get("packages:rdma", {})
    doca = next(
        (packages[name] for name in ("doca-ofed", "doca-networking", "doca-all", "doca-roce") if name in packages), None
    )
    if doca or record.get("edition"):
        return {"stack": "doca", "version": record.get("edition") or upstream(doca or "")}
    if host.exists("/opt/amazon/efa"):
        return {"stack": "efa", "version": records.get("installer:rdma", {}).get("version")}
    ofed = re.search(r"MLNX_OFED_LINUX-([\d.]+-[\d.]+)", host.value("/usr/bin/ofed_info"))
    if ofed:
        return {"stack": "mlnx-ofed", "version": ofed.group(1)}
    return {"stack": "inbox" if "rdma-core" in packages or record else None, "version": None}
