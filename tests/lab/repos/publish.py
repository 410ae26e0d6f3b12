"""Build, or find in the cache, the repositories that a set of machines can ask for."""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Iterable
from pathlib import Path

from ..cache import cached
from ..guest.files import Data, put
from . import amd, deb, distribution, doca, efa, gaudi, installers, kernels, nvidia, rpm
from .package import Site
from .signing import key, sign

GPU_SITES = {"10de": nvidia.sites, "1da3": gaudi.sites, "1002": amd.sites}


def sites_for(machine: Data) -> list[Site]:
    if machine["os"]["manager"] is None:
        return []
    found = [distribution.site(machine["os"]), *installers.runfile_sites()]
    if "rhel" in machine["os"]["release"].get("ID_LIKE", ""):
        found.append(distribution.epel(machine))
    if machine["gpu"]:
        found += GPU_SITES[machine["gpu"]["id"][:4]](machine)
    if machine["nic"] and machine["nic"]["model"] == "efa":
        found.append(efa.site())
    elif machine["nic"] or machine["nvlink_management_nics"]:
        found += doca.sites(machine)
    return found


def _build(site: Site, withdrawn: list[str]) -> Path:
    offered = [
        package
        for package in site.packages
        if not any(
            fnmatch.fnmatch(
                f"{package.name}={package.version.rpartition(':')[2]}", glob if "=" in glob else f"{glob}=*"
            )
            for glob in withdrawn
        )
    ]

    def build(folder: Path) -> None:
        if site.layout != "files":
            (rpm if site.layout == "rpm" else deb).build(folder, site, offered)
        for name, data in site.files.items():
            put(folder / name, data)
        for name in site.signed:
            sign(site.signer, folder / name, folder / f"{name}.sig", "--detach-sign")

    public = (key(site.signer) / "public.asc").read_text()
    return cached("site", [site.layout, offered, site.files, public, _builders()], build)


@functools.cache
def _builders() -> list[str]:
    return [(Path(__file__).parent / name).read_text() for name in ("deb.py", "rpm.py", "package.py")]


def publish(machines: Iterable[Data], withdrawn: list[str]) -> dict[str, list[str]]:
    """What the mirror serves: for each HOST/PATH, the files or folders behind it."""
    routes: dict[str, list[str]] = {}
    sites = {repr(site): site for machine in machines for site in sites_for(machine)}
    for site in sites.values():
        routes.setdefault(site.path, []).append(str(_build(site, withdrawn)))
        for path, owner in site.keys.items():
            routes[path] = [str(key(owner) / ("public.gpg" if path.endswith(".gpg") else "public.asc"))]
    return routes


def seed(folder: Path, system: Data, mirror: str) -> None:
    """What a node installs at its first boot: its kernel, and the way to its distribution."""
    if system["manager"] is None:
        kernel = next(iter(system["kernels"]))
        files = {path.replace("/lib/", "/usr/lib/", 1): text for path, text in kernels.module_tree(kernel).items()}
    else:
        files = distribution.source_files(system, mirror, (key("distribution") / "public.asc").read_text())
        for package in distribution.preinstalled(system):
            if system["manager"] == "apt":
                put(folder / "packages" / deb.file_name(package), deb.pack(package))
            else:
                name = rpm.file_name(package)
                put(folder / "packages" / name, (rpm.pool(distribution.site(system)) / name).read_bytes())
    for path, text in files.items():
        put(f"{folder}/root{path}", text)
