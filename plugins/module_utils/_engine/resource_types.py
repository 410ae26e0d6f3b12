"""Turn a recipe's resources into steps, and add an undo step for each record that the recipe no longer claims."""

from __future__ import annotations

from typing import Callable

from .._errors import FleetError
from .._resources import Resource
from .._state import Record
from . import (
    boot,
    cdi,
    effects,
    files,
    installers,
    kernel_modules,
    kernel_packages,
    kernels,
    probes,
    rollback,
    services,
    site_packages,
    values,
)
from .gpu.boot import gpu_steps
from .gpu.steps import GpuUndo
from .gres import Gres
from .holds import Hold
from .index import Index
from .kernel_limits import KernelLimit
from .packages import Packages
from .program import Program, ProgramUndo
from .rails.addresses import Addresses
from .rails.lossless import SettingUndo
from .rails.nccl import NcclFile
from .rails.steps import rail_steps
from .signed_modules import BootGuard
from .step import Order, Run, Step

_TYPES: dict[str, Callable[[Run, Resource], list[Step]]] = {
    "file": lambda run, r: [files.File(run, r, Order.SOURCES if r.get("early") else Order.FILES)],
    "edit": files.edit_steps,
    "sysctl": values.sysctl_steps,
    "attribute": values.attribute_steps,
    "service": lambda run, r: [services.Service(run, r, r["name"])],
    "limit": services.limit_steps,
    "kernel_arguments": boot.argument_steps,
    "kernel": lambda run, r: [kernels.DefaultKernel(run, r)],
    "kernel_limit": lambda run, r: [KernelLimit(run, r, r["id"])],
    "installer": lambda run, r: [installers.VendorInstaller(run, r, r["id"])],
    "cdi": lambda run, r: [cdi.Cdi(run, r, r["path"])],
    "probe": probes.probe_steps,
    "rails": rail_steps,
    "gpu": gpu_steps,
    "program": lambda run, r: [Program(run, r, r["path"])],
}
# Resources of these types are handled together, since they share a file, an index or a transaction.
_GROUPED = ("kernel_module", "repository", "packages")
_UNDO: dict[str, Callable[[Run, Resource, str], Step]] = {
    "file": files.FileUndo,
    "edit": files.EditUndo,
    "cdi": cdi.CdiUndo,
    "value": values.ValueUndo,
    "service": services.ServiceUndo,
    "grubby": boot.Grubby,
    "installer": installers.VendorInstallerUndo,
    "rebuild": kernel_modules.Rebuild,
    "rails": Addresses,
    "lossless": SettingUndo,
    "nccl": NcclFile,
    "gpu": GpuUndo,
    "program": ProgramUndo,
}


def build(index: Index) -> list[Step]:
    run = index.run
    resources = run.recipe["resources"]
    steps: list[Step] = []
    for resource in resources:
        if resource["type"] not in _GROUPED:
            steps += _TYPES[resource["type"]](run, resource)
        steps += kernel_modules.rebuilds(run, resource)
    components = list(
        dict.fromkeys(scope.split("/")[0] for scope in run.recipe["scopes"] + [r["component"] for r in resources])
    )
    for component in components:
        modules = [module for module in run.resources("kernel_module") if module["component"] == component]
        if modules:
            steps += kernel_modules.module_steps(run, modules)
    if "slurm" in run.recipe and run.recipe["in_rollout"]:
        steps.append(Gres(run, {"component": "slurm"}, "gres.conf"))
    if run.recipe["install"]:
        steps += _package_steps(index, steps)
    steps = _undo_steps(run, {key for step in steps for key in step.claims()}) + steps
    for component in components:
        steps += [kind(run, {"component": component}, component) for kind in (effects.Commands, effects.Restarts)]
    return sorted(steps, key=lambda step: step.order)


def _unclaimed(run: Run, claimed: set[str]) -> dict[str, Record]:
    records = run.state.records.items()
    return {key: r for key, r in records if key not in claimed and rollback.in_scope(r["scope"], run.recipe["scopes"])}


def _package_steps(index: Index, others: list[Step]) -> list[Step]:
    run = index.run
    sets = run.resources("packages")
    unclaimed = _unclaimed(run, {f"{kind}:{one['id']}" for one in sets for kind in ("packages", "hold")})
    stale = {key: record for key, record in unclaimed.items() if record["kind"] == "packages"}
    between = [step for step in others if step.kind == "installer" and step.resource.get("early")]
    packages = Packages(index, kernel_packages.resources(index), stale, between)
    restore = rollback.Restore(index) if run.recipe.get("rollback") else None
    steps: list[Step] = [packages]
    if restore and restore.plan():
        packages.assume_restored()
        steps = [restore, packages]
    packages.plan()
    # A vendor's archive installs packages too. One that was interrupted has left the unfinished ones itself.
    archives = [step for step in others if step.kind == "installer" and step.resource.get("program")]
    if any(not step.record.get("running") and step.plan() for step in archives):
        site_packages.unfinished_kernels(run, index.manager)
    if restore:
        restore.followed = bool(packages.outcome)
    steps += [Hold(packages, one, one["id"]) for one in sets if one.get("hold")]
    steps += [
        Hold(packages, {"scope": record["scope"]}, key.split(":", 1)[1])
        for key, record in unclaimed.items()
        if record["kind"] == "hold"
    ]
    steps += [BootGuard(run, one) for one in sets if "built_for" in one]
    return [*index.steps(), *packages.pins(), *steps]


def _undo_steps(run: Run, claimed: set[str]) -> list[Step]:
    steps = []
    for key, record in reversed(list(_unclaimed(run, claimed).items())):
        name = key.split(":", 1)[1]
        if record["kind"] in ("packages", "hold") or (not run.recipe["install"] and record.get("of_packages")):
            continue
        if record["kind"] not in _UNDO:
            raise FleetError(
                f"The state file has a record of the unknown kind '{record['kind']}'. Upgrade the collection."
            )
        steps.append(
            _UNDO[record["kind"]](run, {"scope": record["scope"], "secret": record.get("secret", False)}, name)
        )
    return steps
