"""The fleet-wide variables that shape a recipe, cleaned. None means "decide for me"."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS

from ...module_utils._errors import FleetError
from ...module_utils._facts.container_engine import ENGINES
from .._base.inputs import choice, flag, is_unset, mapping, seconds, sequence, text, trimmed, version, words

INTENTS = ("inference", "multiNodeTraining")
SERVICES = ("auto", "none", "eks", "gke", "aks", "oke", "openshift")
OWNERS = ("auto", "host", "operator", "image")
Parser = Callable[[str, Any], Any]


def _one_of(*known: str) -> Parser:
    return lambda name, value: choice(name, value, known)


def _matching(pattern: str, example: str) -> Parser:
    def parse(name: str, value: Any) -> str:
        return text(name, value, pattern, f"like {example}")

    return parse


def _mirror(name: str, value: Any) -> str:
    if re.search(r"://[^/]*@", str(value)):
        raise FleetError(
            f"{name} holds a user name, which every host would keep in its sources. Give a URL without one."
        )
    return _matching(r"(https?://[^/\s]|file:///)[^\s\[\]\"'#]*", "https://mirror.example.com/vendors")(
        name, value
    ).rstrip("/")


def _registry(name: str, value: Any) -> str:
    if "@" in str(value):
        raise FleetError(f"{name} holds a user name. Give the login to the nodes' container engine instead.")
    example = "registry.example.com/mirror, without https://"
    return _matching(r"[\w.-]+(:\d+)?(/[\w.-]+)*/?", example)(name, value).rstrip("/")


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
    return [_matching(r"[\w.:/-]+", "mirror.example.com")(name, re.sub(r"^\*\.", ".", word)) for word in names]


def _path(_name: str, value: Any) -> str:
    return os.path.abspath(os.path.expanduser(trimmed(value)))


def _peers(name: str, value: Any) -> list[str]:
    return [_matching(r"[\w.:-]+", "10.0.0.1 or a host name")(name, word) for word in words(name, value)]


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
    check = _matching(r"[\w.,:=/+@%-]+", "iommu=pt (letters, digits and _.,:=/+@%-)")
    line = " ".join(check(name, word) for item in words(name, value, separators="") for word in item.split())
    if ", " in line:
        raise FleetError(f"{name} has a comma after an argument. Put only blanks between arguments, or give a list.")
    return re.findall(r"hugepagesz=\S+ hugepages=\S+|\S+", line)


def _sysctls(name: str, value: Any) -> dict[str, str | None]:
    key, line = _matching(r"\w[\w-]*([./][\w:@-]+)+", "vm.swappiness"), _matching(r"[ -~\t]+", "a value on one line")
    return {
        key(name, k): None if v is None else line(f"{name}[{k}]", int(v) if isinstance(v, bool) else v)
        for k, v in mapping(name, value).items()
    }


def _setting(parser: Parser, default: Any = None) -> Any:
    return field(default=default, metadata={"parser": parser})  # pylint: disable=invalid-field-call


@dataclass(frozen=True)
class Settings:
    """The settings of a recipe. Each field is the variable `accel_<field>`, described in docs/variables.md."""

    intent: str | None = _setting(_one_of(*INTENTS))
    service: str = _setting(_one_of(*SERVICES), "auto")
    driver_owner: str = _setting(_one_of(*OWNERS), "auto")
    rdma_owner: str = _setting(_one_of(*OWNERS), "auto")
    toolkit_owner: str = _setting(_one_of(*OWNERS), "auto")
    delivery: str = _setting(_one_of("auto", "ssh", "nodewright"), "auto")
    reboot: str = _setting(_one_of("never", "auto"), "never")
    mirror: str | None = _setting(_mirror)
    trusted_keys: list[str] | None = _setting(_fingerprints)
    registry: str | None = _setting(_registry)
    proxy: str | None = _setting(_proxy)
    no_proxy: list[str] | None = _setting(_no_proxy)
    ca_file: str | None = _setting(_path)
    rollback: bool = _setting(flag, True)
    package_lock_timeout: int = _setting(seconds, 300)

    driver_version: str | None = _setting(version)
    driver_source: str = _setting(_one_of("auto", "vendor", "distribution"), "auto")
    driver_module: str = _setting(_one_of("auto", "open", "proprietary"), "auto")
    driver_build: str = _setting(_one_of("auto", "dkms", "precompiled"), "auto")
    gpudirect: str = _setting(_one_of("auto", "peermem", "dmabuf", "none"), "auto")
    dcgm: bool | None = _setting(flag)
    gds: bool = _setting(flag, False)
    imex_peers: list[str] | None = _setting(_peers)
    vgpu_driver: str | None = _setting(text)
    vgpu_token: str | None = _setting(text)
    vgpu_feature_type: str = _setting(_one_of("0", "1", "2", "4"), "1")
    gaudi_version: str | None = _setting(version)
    gaudi_external_ports: bool = _setting(flag, True)
    amd_version: str | None = _setting(version)

    rdma_stack: str = _setting(_one_of("auto", "doca", "mlnx-ofed", "inbox", "efa", "none"), "auto")
    rdma_version: str | None = _setting(version)
    rdma_sha256: str | None = _setting(_sha256)
    rdma_over_management_link: bool = _setting(flag, False)
    disable_acs: bool = _setting(flag, False)

    engine: str = _setting(_one_of("auto", *ENGINES), "auto")
    install_engine: str | None = _setting(_one_of("containerd", "docker", "podman"))
    toolkit_version: str | None = _setting(version)
    default_runtime: bool | None = _setting(flag)

    tuning: bool | None = _setting(flag)
    sysctls: dict[str, str | None] | None = _setting(_sysctls)
    kernel_arguments: list[str] | bool = _setting(_arguments, True)
    kernel: str | None = _setting(_kernel)
    aws_ofi: bool | None = _setting(flag)
    aws_chrony: bool = _setting(flag, False)
    layers: list[Any] | None = _setting(sequence)

    @classmethod
    def parse(cls, variables: Mapping[str, Any], options: Mapping[str, Any] | None = None) -> Settings:
        """Read the settings from variables (`accel_<field>`) and a task's options (`<field>`). An option wins."""
        values = {}
        for setting in fields(cls):
            given = [
                (setting.name, (options or {}).get(setting.name)),
                (f"accel_{setting.name}", variables.get(f"accel_{setting.name}")),
            ]
            name, value = next(((name, value) for name, value in given if not is_unset(value)), ("", None))
            if name:
                values[setting.name] = setting.metadata["parser"](name, value)
        return cls(**values)


VARIABLES = tuple(f"accel_{setting.name}" for setting in fields(Settings))
