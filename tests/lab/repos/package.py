"""A package as data, for either format, and the pieces that many packages share."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Package:
    """Relations are written `name` or `name >= version`; a deb's may be alternatives, as `one | other`.

    A file that starts with `#!` is a program, and one that starts with `-> ` is a link. `before_change` runs before
    this version is upgraded or removed, `before_removal` only before the removal. If `before_install` fails, the
    package is not installed. With `keeps_settings`, an upgrade leaves edited files in /etc alone.
    """

    name: str
    version: str
    depends: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    provides: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    after_install: str = ""
    before_change: str = ""
    before_removal: str = ""
    streams: list[str] = field(default_factory=list)
    recommends: list[str] = field(default_factory=list)
    obsoletes: list[str] = field(default_factory=list)
    before_install: str = ""
    keeps_settings: bool = True

    @property
    def exactly(self) -> str:
        return f"{self.name} = {self.version}"

    def alone(self, role: str) -> Package:
        """Only one package with this role can be installed, whatever its name."""
        return replace(self, provides=[*self.provides, f"{role}-any"], conflicts=[*self.conflicts, f"{role}-any"])

    def with_dkms(self, name: str, version: str, modules: dict[str, dict[str, Any]]) -> Package:
        return replace(
            self,
            depends=[*self.depends, "dkms"],
            files={**self.files, **dkms_source(name, version, modules)},
            after_install=f"/opt/lab/bin/dkms-register {name} {version}",
            before_change=f"dkms remove {name}/{version} --all || true",
        )

    def with_service(self, unit: str, text: str, enabled: bool = False) -> Package:
        return replace(
            self,
            files={**self.files, f"/usr/lib/systemd/system/{unit}.service": unit_file(text)},
            after_install=f"systemctl enable {unit}.service" if enabled else "",
            before_removal=f"systemctl disable {'' if enabled else '--now '}{unit}.service || true",
        )


@dataclass(frozen=True)
class Site:
    """A folder of the mirror, named as HOST/PATH.

    `layout` is `flat` or a suite's name for apt, `rpm`, or `files`. `keys` maps the paths of public keys, also as
    HOST/PATH, to their owners; a path that ends in .gpg is binary. `signed` files get a detached signature.
    """

    path: str
    layout: str
    signer: str
    packages: list[Package] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    signed: list[str] = field(default_factory=list)


def unit_file(text: str) -> str:
    return f"{text}\n[Install]\nWantedBy=multi-user.target\n"


def dkms_source(name: str, version: str, modules: dict[str, dict[str, Any]]) -> dict[str, str]:
    names = "".join(f'BUILT_MODULE_NAME[{index}]="{module}"\n' for index, module in enumerate(modules))
    return {
        f"/usr/src/{name}-{version}/dkms.conf": f'PACKAGE_NAME="{name}"\nPACKAGE_VERSION="{version}"\n{names}',
        f"/usr/src/{name}-{version}/modules.json": json.dumps(modules),
    }


def module_files(folder: str, modules: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Modules that come built and signed."""
    return {f"{folder}/{name}.ko": json.dumps({**module, "signed": True}) for name, module in modules.items()}


def script_head(package: Package) -> str:
    """The start of every install script, where a test can hold the installer still."""
    return f"while [ -e /.lab/hang/{package.name} ]; do touch /.lab/hanging; sleep 1; done\n"


def libraries(manager: str) -> str:
    return "/usr/lib/x86_64-linux-gnu" if manager == "apt" else "/usr/lib64"
