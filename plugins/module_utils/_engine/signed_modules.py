"""Modules that the distribution builds and signs for each kernel, and that fit exactly one version of the driver.

The driver is held, so a kernel that the site's own upgrade brings has no such modules. `BootGuard` therefore keeps GRUB
on a kernel that has them, until a run can give the newer one its modules or the kernel playbook moves both together.
"""

from __future__ import annotations

import re
import shlex

from .._errors import FleetError
from .._host import HEADER, Host
from .._resources import Resource
from .._versions import matches, order, upstream
from . import grub
from .files import File
from .index import Index
from .package_sets import Catalog
from .step import HostChange, Run

_MOVE_TOGETHER = "Kernel and driver move together: the kernel playbook takes both to the newest pair."


def _boots_newest(host: Host) -> bool:
    """Whether GRUB would start whichever kernel is newest. A kernel that someone has chosen stays their choice."""
    return bool(grub.menu(host)) and grub.lasting_default(host, without=grub.GUARD) == "0"


def matched(index: Index, sets: list[Resource]) -> list[Resource]:
    """The sets, with the driver at the version that the kernels' signed modules fit."""
    signed = next((one for one in sets if "built_for" in one), None)
    if not signed:
        return sets
    run, installed = index.run, index.manager.installed()
    driver = next(one for one in sets if one["id"] == signed["built_for"])
    unguarded = grub.next_kernel(run.host, without=grub.GUARD)
    if unguarded and not run.resources("kernel"):
        run.kernels = list(dict.fromkeys([run.kernels[0], unguarded]))
    names = {kernel: signed["packages"][0].format(kernel=kernel) for kernel in run.kernels}
    present = next((upstream(version) for version in installed.get(signed["driver_package"], [])), None)
    if present and matches(present, driver.get("version")) and all(name in installed for name in names.values()):
        return sets

    index.refresh()
    builds = {kernel: _builds(index, name, signed["driver_package"], installed) for kernel, name in names.items()}
    if not builds[run.kernels[0]]:
        return sets  # The set's own refusal names the package that is not to be had.
    version = _version(run, builds, _obtainable(index, driver, installed), driver.get("version"), present)
    found: list[Resource] = []
    for kernel in run.kernels:
        one: Resource = {**signed, "packages": [names[kernel]], "version": builds[kernel][version]}
        # A kernel's modules that are built anew replace the earlier build, which a rollback then needs.
        rebuilt = installed.get(names[kernel], [one["version"]]) != [one["version"]]
        found.append(one if rebuilt else {**one, "per_kernel": True})
    pinned: Resource = {**driver, "version": version}
    return [pinned if one is driver else one for one in sets if one is not signed] + found


def _builds(index: Index, name: str, driver_package: str, installed: Catalog) -> dict[str, str]:
    """For each driver version, the version of this package that fits it: the newest on offer, or the installed one."""
    depends = index.manager.dependencies(name)
    found = {}
    for version in sorted(depends, key=order)[-1:] + installed.get(name, []):
        needed = re.search(rf"{re.escape(driver_package)}(?: \(>?= |-)(\d[\d.]*)", depends.get(version, ""))
        if needed:
            found[needed[1]] = version
    return found


def _obtainable(index: Index, driver: Resource, installed: Catalog) -> set[str]:
    """The versions at which the driver's first package is installed or on offer.

    The driver's package set checks the other members.
    """
    name = driver["packages"][0]
    return {upstream(version) for version in index.manager.available([name]).get(name, []) + installed.get(name, [])}


def _version(
    run: Run, builds: dict[str, dict[str, str]], obtainable: set[str], request: str | None, present: str | None
) -> str:
    """The driver version for these kernels. A next kernel that can't have it is dropped from `run.kernels`."""
    first, last = run.kernels[0], run.kernels[-1]
    fitting = [version for version in builds[first] if version in obtainable and matches(version, request)]
    if not fitting:
        needed = " or ".join(sorted(builds[first], key=order))
        if obtainable.intersection(builds[first]):
            cause = f"accel_driver_version asks for {request}"
        else:
            cause = f"the repositories have {', '.join(sorted(obtainable, key=order)) or 'none of that branch'}"
        raise FleetError(
            f"The signed modules of kernel {first} fit only driver {needed}, and {cause}. {_MOVE_TOGETHER}"
        )
    version = present if present in fitting else max(fitting, key=lambda one: (one in builds[last], order(one)))
    if version not in builds[last]:
        lack = f"it has no signed modules for driver {version}"
        if not _boots_newest(run.host) or grub.chosen_once(run.host):
            raise FleetError(
                f"This host is set to boot kernel {last} next, and {lack}. Do not reboot it: make {first} the default "
                f"again, or move on. {_MOVE_TOGETHER}"
            )
        run.note(f"Kernel {last} is installed and will not boot: {lack}. {_MOVE_TOGETHER}")
        run.kernels = [first]
    return version


class BootGuard(File):
    """Makes GRUB's default the kernel that has its modules, so that a later one does not take its place unasked."""

    def __init__(self, run: Run, resource: Resource) -> None:
        owner: Resource = {"type": resource["type"], "component": resource["component"]}
        super().__init__(run, {**owner, "path": grub.GUARD, "run": run.recipe["system"]["update_grub"]})

    def claims(self) -> list[str]:
        return super().claims() if _boots_newest(self.host) else []

    def wanted(self, current: str | None) -> str | None:
        entry = grub.entry_of(self.host, self.run.kernels[-1])
        if not entry:
            return current
        why = "# The newest kernel that has the driver's signed modules. The kernel playbook moves on to a later one.\n"
        return f"{HEADER}{why}GRUB_DEFAULT={shlex.quote(entry)}\n"

    def plan(self) -> list[HostChange]:
        if not grub.menu(self.host):
            self.run.note(
                "This host has no GRUB menu, so nothing keeps it from booting a kernel without signed modules."
            )
        return super().plan() if _boots_newest(self.host) else []
