"""The fleet-wide variables that shape a recipe. None means "decide for me"."""

from __future__ import annotations

import re
from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS

from ...module_utils._errors import FleetError
from ...module_utils._facts.container_engine import ENGINES
from .._base.inputs import flag, mapping, sequence, text, trimmed, version, words
from .declaration import Variables, variable
from .gpus import GpuVariables
from .rails import RailSettings
from .readers import duration, like, one_of, path

INTENTS = ("inference", "multiNodeTraining")
SERVICES = ("auto", "none", "eks", "gke", "aks", "oke", "openshift")
OWNERS = ("auto", "host", "operator", "image")


def _mirror(name: str, value: Any) -> str:
    if re.search(r"://[^/]*@", str(value)):
        raise FleetError(
            f"{name} holds a user name, which every host would keep in its sources. Give a URL without one."
        )
    return like(r"(https?://[^/\s]|file:///)[^\s\[\]\"'#]*", "https://mirror.example.com/vendors")(name, value).rstrip(
        "/"
    )


def _registry(name: str, value: Any) -> str:
    if "@" in str(value):
        raise FleetError(f"{name} holds a user name. Give the login to the nodes' container engine instead.")
    example = "registry.example.com/mirror, without https://"
    return like(r"[\w.-]+(:\d+)?(/[\w.-]+)*/?", example)(name, value).rstrip("/")


def _proxy(name: str, value: Any) -> str:
    """Read a proxy's URL. No message repeats it, since it may hold a password."""
    login, host = r"(?:[\w.~!$&*+,;=-]|%[0-9a-f]{2})+", r"(?:[\w.-]+|\[[0-9a-f:]+\])"
    pattern = rf"(?:http://)?((?:{login}(?::{login})?@)?{host}:(\d{{1,5}}))/?"
    match = re.fullmatch(pattern, trimmed(value), re.ASCII | re.IGNORECASE)
    if not match or not 0 < int(match[2]) < 65536:
        raise FleetError(
            f"{name} must be like http://proxy.example.com:3128 or http://USER:PASSWORD@proxy.example.com:3128, "
            "with http:// and a port. In a password, write @ as %40, : as %3A, / as %2F, # as %23 and % as %25."
        )
    return f"http://{match[1]}"


def _no_proxy(name: str, value: Any) -> list[str]:
    """Read the hosts that bypass the proxy.

    *.example.com becomes .example.com: programs disagree on the first form, and all read the second.
    """
    names = [word for item in words(name, value) for word in words(name, item)]
    return [like(r"[\w.:/-]+", "mirror.example.com")(name, re.sub(r"^\*\.", ".", word)) for word in names]


def _peers(name: str, value: Any) -> list[str]:
    return [like(r"[\w.:-]+", "10.0.0.1 or a host name")(name, word) for word in words(name, value)]


def _sha256(name: str, value: Any) -> str:
    return text(name, value, r"[0-9A-Fa-f]{64}", "64 hexadecimal digits").lower()


def _fingerprints(name: str, value: Any) -> list[str]:
    """Read key fingerprints, also in the groups of four that gpg prints."""
    example = "a whole fingerprint of 40 or 64 hexadecimal digits, as `gpg --show-keys FILE` prints it"
    line = re.sub(r"(\b\w{4}\s+){9}\w{4}\b", lambda groups: "".join(groups[0].split()), " ".join(words(name, value)))
    found = [text(name, word, r"(?i:(0x)?([0-9a-f]{40}|[0-9a-f]{64}))", example) for word in line.split()]
    return [one.upper().removeprefix("0X") for one in found]


def _kernel(name: str, value: Any) -> str:
    release = text(name, value, r"(?i:latest)|\d[\w.+~-]*", "like latest or 6.8.0-52-generic")
    return release.lower() if release.isalpha() else release


def _arguments(name: str, value: Any) -> list[str] | bool:
    """Read kernel arguments, or a boolean.

    They end up in a file that a shell reads, so only what needs no quoting is let through.
    """
    if trimmed(value).lower() in BOOLEANS or isinstance(value, bool):
        return flag(name, value)
    check = like(r"[\w.,:=/+@%-]+", "iommu=pt (letters, digits and _.,:=/+@%-)")
    line = " ".join(check(name, word) for item in words(name, value, separators="") for word in item.split())
    if ", " in line:
        raise FleetError(f"{name} has a comma after an argument. Put only blanks between arguments, or give a list.")
    return re.findall(r"hugepagesz=\S+ hugepages=\S+|\S+", line)


def _sysctls(name: str, value: Any) -> dict[str, str | None]:
    key, line = like(r"\w[\w-]*([./][\w:@-]+)+", "vm.swappiness"), like(r"[ -~\t]+", "a value on one line")
    return {
        key(name, k): None if v is None else line(f"{name}[{k}]", int(v) if isinstance(v, bool) else v)
        for k, v in mapping(name, value).items()
    }


class FleetSettings(Variables):
    """What holds for every component: consent, owners, sources."""

    reboot = variable(
        one_of("never", "auto"),
        "`never` does what harms no running work and reports the rest as pending. `auto` drains, changes and reboots.",
        default="never",
    )
    intent = variable(one_of(*INTENTS), "`inference` or `multiNodeTraining`. Unset tunes for the accelerator alone.")
    service = variable(one_of(*SERVICES), "`none`, `eks`, `gke`, `aks`, `oke` or `openshift`.", default="auto")
    driver_owner = variable(
        one_of(*OWNERS),
        "Who supplies the driver: `host`, `operator` or `image`; see [owners](nodes.md#owners).",
        default="auto",
    )
    rdma_owner = variable(
        one_of(*OWNERS),
        "Who supplies the RDMA stack: `host`, `operator` or `image`; see [owners](nodes.md#owners).",
        default="auto",
    )
    toolkit_owner = variable(
        one_of(*OWNERS),
        "Who supplies the container toolkit: `host`, `operator` or `image`; see [owners](nodes.md#owners).",
        default="auto",
    )
    delivery = variable(
        one_of("auto", "ssh", "nodewright"),
        "Tuning goes by `ssh` or by `nodewright`. `auto` is Nodewright where there is no SSH or the system is "
        "immutable.",
        default="auto",
    )
    mirror = variable(_mirror, "A base URL. `https://HOST/PATH` of any vendor becomes `MIRROR/HOST/PATH`.")
    trusted_keys = variable(
        _fingerprints,
        "Fingerprints of [signing keys](nodes.md#repositories-and-keys) to trust beside the pinned ones: a mirror's "
        "own, or a vendor's new one.",
    )
    registry = variable(_registry, "A registry that holds each image `HOST/PATH` under that name.", remembered=True)
    proxy = variable(
        _proxy,
        "`http://[USER:PASSWORD@]HOST:PORT`, for downloads on hosts, by Helm and in driver pods; see "
        "[air-gap.md](air-gap.md).",
        no_log=True,
        remembered=True,
    )
    no_proxy = variable(_no_proxy, "Hosts, `.domains` and addresses that are reached without it.")
    ca_file = variable(
        path,
        "The site's own CA certificates, as a PEM file on the controller. Hosts, Helm and driver pods trust them.",
        remembered=True,
    )
    rollback = variable(
        flag, "Cache the packages that a change replaces, and refuse the change if they can't be had.", default=True
    )
    package_lock_timeout = variable(duration(), "Seconds to wait for another program's package lock.", default=300)
    kernel = variable(
        _kernel, "A kernel release to install and boot, or `latest` for the newest patch of the running series."
    )
    layers = variable(sequence, "Your own [recipe layers](recipes.md).")


class DriverSettings(Variables):
    """The drivers of hosts that are reached over SSH."""

    driver_version = variable(
        version,
        "A branch or an exact version. Unset keeps what is installed; a bare host gets 580 where its system has it. A "
        "host that can't use the version says so in a note, and one in no vendor's numbering is refused.",
    )
    driver_update = variable(
        one_of("never", "security", "latest"),
        "Move NVIDIA's driver to the newest of its branch: `security` where it is [vulnerable](versions.md), `latest` "
        "always. An exact `accel_driver_version` wins.",
        default="never",
    )
    replace_driver = variable(
        flag,
        "[Replace](versions.md#from-a-runfile-to-packages) a runfile's or a third party's NVIDIA driver by packages.",
        default=False,
    )
    driver_source = variable(
        one_of("auto", "vendor", "distribution"),
        "NVIDIA's packages (`vendor`) or the `distribution`'s.",
        default="auto",
    )
    driver_module = variable(
        one_of("auto", "open", "proprietary"),
        "`open` or `proprietary`. `auto` keeps what is installed, else is open from Turing on. NVIDIA's 535 is open "
        "on Ubuntu alone.",
        default="auto",
    )
    driver_build = variable(
        one_of("auto", "dkms", "precompiled"),
        "`dkms` or `precompiled`. `auto` keeps what is installed, else is precompiled on Azure Linux and under Secure "
        "Boot with no enrolled key.",
        default="auto",
    )
    gpudirect = variable(
        one_of("auto", "peermem", "dmabuf", "none"), "`peermem` (with OFED), `dmabuf` or `none`.", default="auto"
    )
    dcgm = variable(flag, "Install and run DCGM.", shown_default="with NVIDIA's packages")
    dcgm_exporter = variable(
        flag, "Install and run DCGM's exporter, on hosts without a kubelet.", default=False, kept=True
    )
    gds = variable(flag, "Install GPUDirect Storage.", default=False, kept=True)
    imex_peers = variable(
        _peers, "The addresses of a GB200 or GB300 rack's hosts. IMEX is started only with these.", kept=True
    )
    vgpu_driver = variable(
        text, "A vGPU guest's runfile under NVIDIA's name for it: a path on the controller, or a URL."
    )
    vgpu_token = variable(text, "The path of the licence token on the controller; it may be vault-encrypted.")
    vgpu_feature_type = variable(one_of("0", "1", "2", "4"), "`FeatureType` in `gridd.conf`: 0, 1, 2 or 4.", default=1)
    gaudi_version = variable(
        version,
        "One release for Gaudi's driver, firmware and runtime. The operator's is `gaudi_operator_version`.",
        shown_default="installed, else `1.23.0-695`; `1.21` for the first Gaudi",
    )
    gaudi_external_ports = variable(flag, "Set the cards' ports up at boot. No address is assigned.", default=True)
    amd_version = variable(
        version,
        "The amdgpu release. The operator's is `amd_operator_driver_version`.",
        shown_default="installed, else `30.10.1`; `30.30.4` on Ubuntu from kernel 6.15",
    )


class SystemSettings(Variables):
    """The RDMA stack, the container runtime and the tuning."""

    rdma_stack = variable(
        one_of("auto", "doca", "mlnx-ofed", "inbox", "efa", "none"),
        "`doca`, `mlnx-ofed`, `inbox`, `efa` or `none`; see [RDMA](nodes.md#rdma).",
        default="auto",
    )
    rdma_version = variable(
        version,
        "The release of DOCA, MLNX_OFED or the EFA installer.",
        shown_default="installed, else the stack's default",
    )
    rdma_sha256 = variable(
        _sha256, "The checksum of the MLNX_OFED or EFA archive. EFA's signature is checked in any case."
    )
    rdma_over_management_link = variable(
        flag, "Let the operator reload the NIC driver under the management link.", default=False
    )
    disable_acs = variable(flag, "Turn PCIe ACS off at every boot, on bare metal only.", default=False)
    engine = variable(one_of("auto", *ENGINES), "The [container engine](runtimes.md) to configure.", default="auto")
    install_engine = variable(
        one_of("containerd", "docker", "podman"),
        "`containerd`, `docker` or `podman`: install the distribution's where a host has no engine.",
    )
    toolkit_version = variable(version, "The container toolkit's version. Unset keeps what is installed.")
    default_runtime = variable(flag, "Make the vendor's runtime the engine's default.", shown_default="with a kubelet")
    tuning = variable(
        flag,
        "`false` applies no profile. On a vendor's image the default is `false`, unless `accel_intent` is set.",
        shown_default="`true`",
    )
    sysctls = variable(_sysctls, "A map of sysctls over the profile's; `null` drops a key.", kept=True)
    kernel_arguments = variable(
        _arguments,
        "A list over the profile's, or `false` to leave the boot loader alone.",
        default=True,
        shown_default="the profile's",
        kept=True,
    )
    aws_ofi = variable(flag, "Put the NCCL OFI plugin on the program and library paths.", shown_default="with EFA")
    aws_chrony = variable(flag, "Install chrony and point it at Amazon's time service.", default=False)


class Settings(GpuVariables, RailSettings, SystemSettings, DriverSettings, FleetSettings):
    """All the settings of a recipe."""
