"""Work out the package sets that depend on a kernel: the compiler that built it, and its extra modules.

A recipe knows only the running kernel's name, so this is done on the host, for each kernel that may boot.
"""

from __future__ import annotations

import os
import re

from .._host import Host
from .._resources import Resource
from . import grub, signed_modules
from .index import Index
from .kernel_modules import loads, module_file
from .package_sets import Catalog
from .step import Run


def resources(index: Index) -> list[Resource]:
    """The recipe's package sets as this host needs them. It may change `run.kernels`."""
    run = index.run
    sets = run.resources("packages")
    if run.recipe.get("rollback"):
        # The earlier kernel has what it had, and a rollback must do without repositories.
        return [one for one in sets if not one.get("kernel_compiler") and "for_modules" not in one]
    found = []
    for resource in signed_modules.matched(index, sets):
        if resource.get("kernel_compiler"):
            found += _compilers(run, resource)
        elif "for_modules" in resource:
            found += _extra_modules(run, resource, index.manager.installed())
        else:
            found.append(resource)
    return found


def _same_series(host: Host, kernel: str) -> list[str]:
    """The installed kernels that differ from this one only in their patch release, newest first."""
    installed = reversed(grub.installed_kernels(host))
    return [other for other in installed if grub.kernel_series(other) == grub.kernel_series(kernel)]


def compiler_of(host: Host, kernel: str) -> str | None:
    """The compiler that built a kernel, read from where DKMS reads it.

    For a kernel that is not installed yet, an installed one of the same series answers.
    """
    for release in (kernel, *_same_series(host, kernel)):
        for path in (
            f"/boot/config-{release}",
            f"/lib/modules/{release}/config",
            f"/lib/modules/{release}/build/.config",
        ):
            config = host.value(path)
            if re.search(r"^CONFIG_CC_IS_CLANG=y", config, re.MULTILINE):
                return "clang"
            named = re.search(r'^CONFIG_CC_VERSION_TEXT="?([\w./+-]*gcc[\w.-]*) ', config, re.MULTILINE)
            if named:
                return os.path.basename(named[1])
    return None


def _package_with(program: str, manager: str) -> str:
    """The package of a compiler: gcc-12 for x86_64-linux-gnu-gcc-12, and among RPMs gcc10 for gcc10-gcc."""
    compiler = re.search(r"gcc-?(\d+)", program)
    if not compiler:
        return "clang" if program == "clang" else "gcc"
    return f"gcc-{compiler[1]}" if manager == "apt" else f"gcc{compiler[1]}"


def _one_package(resource: Resource, name: str, reason: str) -> Resource:
    """A copy of the set with only this package. `reason` goes into its note and its refusal."""
    remedy = f"{reason} {resource.get('remedy', '')}".strip()
    return {**resource, "packages": [name], "remedy": remedy, "remedy_of_extras": reason}


def _compilers(run: Run, resource: Resource) -> list[Resource]:
    """A set for each compiler that a kernel needs and the host lacks.

    The recipe's own compiler serves a kernel whose configuration can't be read.
    """
    found: dict[str, Resource] = {}
    for kernel in run.kernels:
        program = compiler_of(run.host, kernel) or resource["packages"][0]
        if run.host.which(program):
            continue
        name = _package_with(program, run.recipe["system"]["packages"])
        one = _one_package(resource, name, f"Kernel {kernel} was built with it, and its modules need it too.")
        if run.host.glob(f"/var/lib/dkms/*/*/{kernel}/*/module/*"):
            # DKMS has built for this kernel before, so the host works. It is not disturbed for the next build's sake.
            found.setdefault(name, {**one, "extras": [name]})
        else:
            found[name] = one
    return list(found.values())


def _extra_modules(run: Run, resource: Resource, installed: Catalog) -> list[Resource]:
    """A set with the extra-modules package of each kernel that lacks a wanted module.

    The package is optional, unless the host can't do without it.
    """
    host, (pattern,) = run.host, resource["packages"]
    modules = [name for name, wanted in resource["for_modules"].items() if wanted]
    essential = {module["name"] for module in run.resources("kernel_module") if loads(module)}
    essential -= {module["name"] for module in run.resources("kernel_module") if module.get("built")}
    equipped = [kernel for kernel in grub.installed_kernels(host) if pattern.format(kernel=kernel) in installed]
    found = []
    for kernel in run.kernels:
        name = pattern.format(kernel=kernel)
        if name in installed:
            continue
        like_others = bool(set(equipped) & set(_same_series(host, kernel)))
        if host.exists(f"/lib/modules/{kernel}/kernel"):
            missing = [module for module in modules if not module_file(host, module, kernel)]
            if not missing and not like_others:
                continue
            required = host.live and bool(essential.intersection(missing))
        else:
            missing, required = [], like_others
        reason = f"Kernel {kernel} needs it for {', '.join(missing)}." if missing else ""
        one: Resource = {**_one_package(resource, name, reason), "per_kernel": True}
        found.append(one if required else {**one, "extras": [name]})
    return found
