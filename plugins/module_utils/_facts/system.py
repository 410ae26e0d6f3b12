"""The operating system, the platform beneath it, and its processors and memory."""

from __future__ import annotations

import os
import re
from typing import Mapping

from .._host import Host
from .._versions import rpm_order
from .shapes import OperatingSystem, PlatformFacts, SystemFacts
from .text import assignments, names

_FAMILIES = {
    "debian": ("debian", "ubuntu"),
    "redhat": ("rhel", "centos", "fedora", "rocky", "almalinux", "ol", "amzn", "rhcos", "scos"),
    "suse": ("suse", "sles", "opensuse", "opensuse-leap"),
    "azurelinux": ("azurelinux", "mariner"),
}
_IMMUTABLE = frozenset({
    "cos", "flatcar", "coreos", "bottlerocket", "talos", "rhcos", "scos", "ubuntu-core",
    "sle-micro", "sl-micro", "sle-micro-rancher", "suse-microos", "opensuse-microos", "opensuse-leap-micro",
})  # fmt: skip
# From release 6.2 on, SUSE Linux Micro has the id of SLES.
_IMMUTABLE_VARIANTS = ("coreos", "transactional")
# Systems that boot an image and keep the os-release of what it was made from: ostree and bootc, Kairos and Elemental.
_IMAGE_MARKS = ("/run/ostree-booted", "/run/cos/active_mode", "/run/cos/passive_mode")

# Images that bring their own driver stack, each by a file that only it has.
_VENDOR_IMAGES = {
    "dgx": "/etc/dgx-release",
    "azure-hpc": "/opt/azurehpc/component_versions.txt",
    "aws-dlami": "/opt/aws/dlami",
    "eks": "/etc/eks/nvidia-kmod-load.sh",
}

_DMI = "/sys/class/dmi/id"
_MAKER_FIELDS = ("product_name", "sys_vendor", "board_vendor", "bios_vendor", "product_version")
_HYPERVISORS = (
    "KVM", "OpenStack", "KubeVirt", "QEMU", "VMware", "VMW", "Xen", "Hyper-V", "innotek GmbH", "VirtualBox", "Bochs",
    "Parallels", "BHYVE", "Virtual Machine",
)  # fmt: skip
_AZURE_TAG = "7783-7084-3265-9085-8269-3286-77"
# SMBIOS: tower, main server, rack mount, multi-system, blade, blade enclosure. Hypervisors say "other" or "desktop".
_SERVER_CHASSIS = frozenset({"7", "17", "23", "25", "28", "29"})
_CPU_VENDORS = {"GenuineIntel": "intel", "AuthenticAMD": "amd"}


def describe_os(fields: Mapping[str, str]) -> OperatingSystem:
    """The `os` fact for the fields of an os-release file."""
    name = fields.get("ID", "").lower() or "unknown"
    like = fields.get("ID_LIKE", "").lower().split()
    families = (family for kin in (name, *like) for family, members in _FAMILIES.items() if kin in members)
    return {
        "id": name,
        "version": fields.get("VERSION_ID", ""),
        "family": next(families, "other"),
        "immutable": bool(_IMMUTABLE & {name, *like}) or fields.get("VARIANT_ID") in _IMMUTABLE_VARIANTS,
        "like": like,
        "codename": fields.get("UBUNTU_CODENAME") or fields.get("VERSION_CODENAME") or None,
        "name": fields.get("PRETTY_NAME") or fields.get("NAME") or name,
    }


def read_system(host: Host) -> SystemFacts:
    system = describe_os(assignments(host, "/etc/os-release") or assignments(host, "/usr/lib/os-release"))
    system["immutable"] = system["immutable"] or any(map(host.exists, _IMAGE_MARKS)) or _is_transactional(host)
    cpuinfo = host.value("/proc/cpuinfo")
    memory = dict(re.findall(r"^(\w+):\s+(\d+)", host.value("/proc/meminfo"), re.MULTILINE))
    sizes = re.findall(r"hugepages-(\d+)kB", " ".join(names(host, "/sys/kernel/mm/hugepages")))
    arch = host.value("/proc/sys/kernel/arch") or os.uname().machine
    return {
        "os": system,
        "arch": arch,
        "kernel": host.value("/proc/sys/kernel/osrelease") or _kernel(host),
        "hostname": host.value("/proc/sys/kernel/hostname") or host.value("/etc/hostname") or None,
        "system_uuid": host.value(f"{_DMI}/product_uuid").lower() or None,
        "serial": host.value(f"{_DMI}/product_serial") or None,
        "bios_version": host.value(f"{_DMI}/bios_version") or None,
        "boot_id": host.value("/proc/sys/kernel/random/boot_id") or None,
        **_platform(host, cpuinfo),
        "vendor_image": next((name for name, path in _VENDOR_IMAGES.items() if host.exists(path)), None),
        "cpu": {"count": _cpu_count(cpuinfo), "vendor": _cpu_vendor(cpuinfo, arch)},
        "memory_kb": int(memory["MemTotal"]) if "MemTotal" in memory else None,
        "hugepages": {
            "default_kb": int(memory["Hugepagesize"]) if "Hugepagesize" in memory else None,
            "sizes_kb": sorted(map(int, sizes)),
        },
    }


def _is_transactional(host: Host) -> bool:
    """Whether SUSE's packages go into snapshots here. A read-only root alone may be a failing disk."""
    if not host.exists("/usr/sbin/transactional-update"):
        return False
    options = re.findall(r"^\S+ / \S+ (\S+)", host.value("/proc/mounts"), re.MULTILINE)
    return bool(options) and "ro" in options[-1].split(",")


def _kernel(host: Host) -> str | None:
    """The kernel's release. An image that is being built runs no kernel. It will boot its newest."""
    if host.live:
        return os.uname().release
    releases = names(host, "/lib/modules")
    return max(releases, key=rpm_order, default=None)


def _cpu_count(cpuinfo: str) -> int | None:
    return len(re.findall(r"^processor\s*:", cpuinfo, re.MULTILINE)) or None


def _cpu_vendor(cpuinfo: str, arch: str) -> str:
    if arch == "aarch64":
        return "arm"
    return next((vendor for mark, vendor in _CPU_VENDORS.items() if mark in cpuinfo), "other")


def _platform(host: Host, cpuinfo: str) -> PlatformFacts:
    makers = [host.value(f"{_DMI}/{field}") for field in _MAKER_FIELDS]
    product = makers[0]
    cloud = _cloud(host, makers)
    flags = re.search(r"^flags\s*:(.*)", cpuinfo, re.MULTILINE)
    flagged = flags is not None and "hypervisor" in flags.group(1).split()
    named = any(maker.startswith(_HYPERVISORS) for maker in makers)
    instance_type = product if cloud == "aws" and re.fullmatch(r"[a-z][\w-]*\.[\w-]+", product) else None
    if cloud == "aws":
        bare_metal = re.search(r"\.metal($|-)", product) is not None
    elif cloud in ("gcp", "azure"):
        # Arm has no such flag, and nothing else tells these clouds' guests from their hosts.
        bare_metal = cloud == "gcp" and flags is not None and not flagged
    else:
        bare_metal = not named and (not flagged or host.value(f"{_DMI}/chassis_type") in _SERVER_CHASSIS)
    return {
        "platform": cloud or ("metal" if bare_metal else "vm"),
        "bare_metal": bare_metal,
        "product": product or None,
        "instance_type": instance_type,
    }


def _cloud(host: Host, makers: list[str]) -> str | None:
    tag = host.value(f"{_DMI}/chassis_asset_tag")
    if tag == _AZURE_TAG:
        return "azure"
    if tag == "OracleCloud.com":
        return "oci"
    if makers[0] in ("Google Compute Engine", "Google") or host.value(f"{_DMI}/product_serial").startswith(
        "GoogleCloud-"
    ):
        return "gcp"
    if any(maker.startswith("Amazon EC2") for maker in makers):
        return "aws"
    # One random UUID in 4096 starts with ec2, so it counts only on Xen, where AWS has no other mark.
    on_xen = any(maker.startswith("Xen") for maker in makers) or not any(makers)
    uuids = (host.value("/sys/hypervisor/uuid"), host.value(f"{_DMI}/product_uuid"))
    return "aws" if on_xen and any(uuid.lower().startswith("ec2") for uuid in uuids) else None
