"""The kernels that a recipe's modules must exist for."""

from __future__ import annotations

import re

from .._versions import order
from . import grub
from .index import Index
from .package_sets import kernel_version
from .step import Resource


def choose(index: Index) -> list[str]:
    """The kernel that was asked for; otherwise the running one, and the next to boot if that is another."""
    host, resources = index.run.host, index.run.recipe["resources"]
    running = host.value("/proc/sys/kernel/osrelease") or index.run.recipe["kernel"]
    asked = next((resource for resource in resources if resource["type"] == "kernel"), None)
    if asked:
        return [_latest(index, asked, running) if asked["release"] == "latest" else asked["release"]]
    return list(dict.fromkeys([running, grub.next_kernel(host) or running]))


def _latest(index: Index, resource: Resource, running: str) -> str:
    """The newest patch release of the running kernel's series and flavour."""
    index.refresh()
    prefix, placeholder, _rest = resource["package"].partition("{kernel}")
    if placeholder:
        releases = [name[len(prefix) :] for name in index.manager.names(prefix)]
    else:
        suffix = running[len(kernel_version(running)) :]
        versions = [version.split(":")[-1] for version in index.manager.available([prefix]).get(prefix, [])]
        # SUSE's packages carry a build number that the release lacks.
        releases = [(v.rsplit(".", 1)[0] if suffix.startswith("-") else v) + suffix for v in versions]
    alike = [
        release
        for release in [*releases, *grub.installed_kernels(index.run.host)]
        if order(release)[:2] == order(running)[:2] and _flavour(release) == _flavour(running)
    ]
    return max([running, *alike], key=order)


def _flavour(release: str) -> list[str]:
    return re.findall(r"[a-z]+", release)
