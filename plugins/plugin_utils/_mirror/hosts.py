"""What a host's recipe downloads, under the vendors' own addresses. No repository is asked."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...module_utils._engine.package_sets import expand
from ...module_utils._facts.shapes import Facts
from ...module_utils._resources import Resource
from .._config.settings import Settings
from .._kube.nodes import short_arch
from .._kube.objects import Object
from .._recipe.resolve import Recipe, resolve


def recipe_of(facts: Facts, settings: Settings, **more: Any) -> Recipe:
    return resolve(facts, settings.replace(mirror=None, rails=False), **more)


def host_needs(facts: Facts, recipe: Recipe, kernel: str | None) -> Object:
    """The repositories, files and packages that a host's recipe needs. `kernel` is accel_kernel."""
    needs = downloads(facts, recipe, recipe["resources"])
    kernels = [str(facts["kernel"])]
    if kernel is not None and kernel != "latest":
        kernels.append(kernel)
    if kernel == "latest" and recipe["resources"]:
        needs["notes"].append("accel_kernel is latest, so the packages of that kernel are not named")
    if any("for_modules" in resource for resource in recipe["resources"]):
        needs["notes"].append("Not every kernel has a linux-modules-extra package; mirror it where it exists")
    system = f"{facts['os']['id']}-{facts['os']['version']}"
    needs["packages"] = [
        {"system": system, "arch": facts["arch"], "name": name, "version": one.request or ""}
        for resource in recipe["resources"]
        if resource["type"] == "packages"
        for one in expand(resource, kernels, {})
        for name in one.names
    ]
    return needs


def downloads(facts: Facts, recipe: Recipe, resources: Iterable[Resource]) -> Object:
    """The repositories and single files (keys, signatures and installers) that these resources download."""
    needs: Object = {"repositories": [], "files": [], "notes": []}
    manager = recipe["system"].get("packages")
    for resource in resources:
        url = resource.get("url")
        if not url:
            continue
        if resource.get("direct") or not url.startswith("https://"):
            needs["notes"].append(f"The address of {resource['id']} is your own, and accel_mirror does not replace it")
        elif resource["type"] == "installer":
            needs["files"].append(url)
            if key := resource.get("signing_key"):
                needs["files"] += [f"{url}.sig", key]
        else:
            _add_repository(needs, resource, manager, facts["arch"])
    return needs


def _add_repository(needs: Object, resource: Resource, manager: str | None, arch: str) -> None:
    url = resource["url"].rstrip("/")
    keys = [key for key in resource["keys"] if key.startswith("https://")]
    needs["files"] += keys
    needs["notes"] += [f"Mirror also the keys that {key} names under gpgkey" for key in keys if key.endswith(".repo")]
    if manager == "apt":
        entry = {"format": "deb", "suite": resource.get("suite", "/"), "arch": short_arch(arch)}
        needs["repositories"].append({"url": url, **entry})
        return
    needs["repositories"].append({"url": url, "format": "rpm"})
    # reposync does not copy the index's signature.
    if manager == "zypper" or resource.get("options", {}).get("repo_gpgcheck"):
        needs["files"].append(f"{url}/repodata/repomd.xml.asc")
