"""Keep the last recipe that verified, with the package files that it needs, and roll a host back to it."""

from __future__ import annotations

import contextlib
import copy
import os
import time
from typing import Iterable, Mapping, cast

from .._errors import FleetError
from .._resources import HostRecipe, Resource
from .._state import GoodState, Record, RollbackPoint
from . import effects, install_scripts, runfile, site_packages
from .index import Index
from .kernel_modules import rebuilds
from .managers.base import Manager, Transaction
from .step import CACHE, NONE, REBOOT, RESTART, TRANSIENT_KEYS, HostChange, Order, Run, Step

_FOLDER = f"{CACHE}/rollback"
# The generation of the built-in recipes. Raise it in a release that gives an unchanged inventory other resources.
_RECIPES = 2
# These components are no part of a state that verifies: they open no rollback point, and no rollback touches them.
_BESIDE = ("watch", "slurm")


def _without(resource: Resource, *keys: str) -> Resource:
    return cast(Resource, {key: value for key, value in resource.items() if key not in keys})


def _pinned(run: Run, resource: Resource) -> Resource:
    pinned = _without(resource, *TRANSIENT_KEYS)
    if resource["type"] == "packages" and resource["id"] in run.versions:
        pinned["version"] = max(run.versions[resource["id"]], resource.get("version") or "", key=len)
    if resource["type"] == "edit":
        edits = run.state.records.get(f"edit:{resource['path']}", {}).get("edits", [])
        return {
            "type": "edit",
            "id": resource["id"],
            "component": resource["component"],
            "scope": resource.get("scope"),
            "path": resource["path"],
            "keep": len(edits),
        }
    return pinned


def in_scope(scope: str, scopes: Iterable[str]) -> bool:
    """Whether one of `scopes` covers a scope.

    `runtime` covers only itself, and `runtime/` covers every container engine's files too.
    """
    return any(scope == one or (one.endswith("/") and f"{scope}/".startswith(one)) for one in scopes)


def is_beside(scopes: Iterable[str]) -> bool:
    return all(scope.rstrip("/") in _BESIDE for scope in scopes)


def as_good(run: Run) -> GoodState:
    """The recorded good state with this run's part of it replaced."""
    good: GoodState = run.state.good or {"resources": [], "scopes": []}
    scopes = run.recipe["scopes"]
    now = {resource["id"] for resource in run.recipe["resources"]}
    others = [
        r for r in good["resources"] if r["id"] not in now and not in_scope(r.get("scope") or r["component"], scopes)
    ]
    ours = [
        r
        for r in run.recipe["resources"]
        if r.get("probe") != "observed" and r["component"] not in ("kernel", *_BESIDE)
    ]
    verified: GoodState = {
        "scopes": sorted({*good["scopes"], *scopes} - {"kernel", *_BESIDE}),
        "resources": sorted(others + [_pinned(run, r) for r in ours], key=lambda r: r["component"] != "rdma"),
        "kernel": run.kernels[0],
        "recipes": _RECIPES,
    }
    if run.recipe.get("settings"):
        verified["settings"] = run.recipe["settings"]
    return verified


def wanted(run: Run) -> bool:
    """Whether this run should keep a rollback point. A rollback, an uninstall and a move from a runfile don't."""
    one_way = any(map(runfile.is_displaced_by, run.recipe["resources"]))
    return not (run.recipe.get("rollback") or run.recipe.get("absent") or one_way)


def _identity(good: GoodState) -> list[Resource]:
    return sorted(good["resources"], key=lambda resource: (resource["component"], resource["id"]))


def _is_takeover(good: GoodState, now: GoodState) -> bool:
    """Whether two states differ only because a later release made the second: versions and tuning are the same."""
    if good.get("recipes") == _RECIPES:
        return False
    earlier = {resource["id"]: resource for resource in good["resources"]}
    return all(_same_choices(earlier[new["id"]], new) for new in now["resources"] if new["id"] in earlier)


def _same_choices(old: Resource, new: Resource) -> bool:
    """Whether a resource has the same stack, version, kernel module and values. A later release may add keys."""
    shared = [key for key in ("version", "module", "settings", "arguments") if key in old and key in new]
    return all(old.get(key) == new.get(key) for key in ("type", "edition", *shared))


def _point(good: GoodState, other_kernel: bool = False) -> RollbackPoint:
    return {**copy.deepcopy(good), "packages": {}, "other_kernel": other_kernel, "time": int(time.time())}


def open_point(run: Run) -> None:
    """Make the good state the rollback point, if this run changes it. Call it before the first write.

    A run that only repairs drift, or takes the host over from an earlier release, keeps the point that the last real
    change left.
    """
    state, chosen = run.state, bool(run.resources("kernel"))
    if state.verified and state.good and wanted(run):
        now = as_good(run)
        new_kernel = chosen and now["kernel"] != state.good["kernel"]
        if new_kernel or (_identity(now) != _identity(state.good) and not _is_takeover(state.good, now)):
            state.rollback = _point(state.good, new_kernel)
            state.verified = False
    elif not wanted(run):
        state.verified = False


def remember(run: Run, before: Mapping[str, str | None]) -> None:
    """Add the packages' present versions to the rollback point. Call it before a transaction.

    A package that is not installed yet has None.
    """
    state = run.state
    if not wanted(run) or state.verified:
        return
    if not state.rollback and any(before.values()):
        # We are replacing a stack that someone else installed. A rollback restores its packages, and runs the probes.
        probes = [r for r in run.recipe["resources"] if r.get("probe") in ("bound", "nvidia", "attribute")]
        proof = [_without(probe, "module", "persistence") for probe in probes]
        state.rollback = _point({"scopes": run.recipe["scopes"], "resources": proof})
    if state.rollback:
        state.rollback["packages"] = {**before, **state.rollback["packages"]}


def cache(index: Index, replaced: Mapping[str, str], unlocked: Iterable[str]) -> None:
    """Save the package files of the versions that are about to be replaced, or refuse the change.

    Check mode only checks that they are available.
    """
    run, manager = index.run, index.manager
    if run.state.verified and run.state.good and _identity(as_good(run)) == _identity(run.state.good):
        return  # This run only repairs drift, so the versions that it replaces were never verified.
    earlier = run.state.rollback_packages()
    needed = {name: version for name, version in replaced.items() if run.state.verified or name not in earlier}
    if not needed or not run.recipe["keep_rollback"]:
        return
    find_or_save = _find if run.check_mode else _save
    reason = find_or_save(manager, needed)
    if reason:
        # The old versions may be in a repository that the new recipe replaces.
        plain = type(manager)(run.host, manager.lock_seconds)
        plain.folder, plain.checking, plain.ca = index.scratch(), run.check_mode, manager.ca
        plain.prepare({}, unlocked)
        plain.refresh([])
        reason = find_or_save(plain, needed)
    if reason:
        raise FleetError(
            f"The change is refused, since it could not be rolled back: {reason} "
            "Put those versions in the repository, or accept that with accel_rollback: false."
        )


def _unsaved(manager: Manager, needed: Mapping[str, str]) -> dict[str, str]:
    saved = manager.saved(_FOLDER)
    return {name: version for name, version in needed.items() if (name, version) not in saved}


def _find(manager: Manager, needed: Mapping[str, str]) -> str | None:
    todo = _unsaved(manager, needed)
    offered = manager.available(sorted(todo)) if todo else {}
    lost = ", ".join(f"{name} {version}" for name, version in todo.items() if version not in offered.get(name, []))
    return f"no repository has the installed {lost}." if lost else None


def _save(manager: Manager, needed: Mapping[str, str]) -> str | None:
    os.makedirs(_FOLDER, exist_ok=True)
    todo = _unsaved(manager, needed)
    result = manager.save(todo, _FOLDER) if todo else None
    lost = ", ".join(f"{name} {version}" for name, version in _unsaved(manager, todo).items())
    return f"the installed {lost} can't be downloaded ({result.reason})." if result and lost else None


def prune(index: Index) -> None:
    """Delete the saved package files that the rollback point does not need. Only one earlier state is kept."""
    if not index.run.host.live:
        return
    packages = index.run.state.rollback_packages()
    for (name, version), path in index.manager.saved(_FOLDER).items():
        if packages.get(name) != version:
            with contextlib.suppress(OSError):
                os.unlink(path)


def point_of(run: Run) -> RollbackPoint:
    """The host's rollback point. A host without one is refused."""
    if not run.state.rollback:
        raise FleetError("There is no earlier verified state on this host to roll back to. Nothing was changed.")
    return run.state.rollback


def recipe_for(run: Run) -> HostRecipe:
    """The recipe that takes the host back to its rollback point."""
    point = point_of(run)
    resources = copy.deepcopy(point["resources"])
    scopes = [f"{scope.split('/')[0]}/" for scope in run.recipe["scopes"] if scope[:-1] not in ("kernel", *_BESIDE)]
    if point["other_kernel"]:
        resources.append({"type": "kernel", "id": "kernel", "component": "kernel", "release": point["kernel"]})
    return {**run.recipe, "resources": resources, "scopes": scopes, "settings": point.get("settings", {})}


class Restore(Step):
    """Puts the cached packages back, with no need of a repository. It stands in for the packages step."""

    kind = "packages"
    order = Order.PACKAGES

    def __init__(self, index: Index) -> None:
        super().__init__(index.run, {"component": "driver"}, "packages")
        self.index, self.manager = index, index.manager
        self.point = point_of(index.run)
        # Whether the packages step has a transaction of its own to make afterwards, in the same workspace.
        self.followed = False
        self.records = {key: r for key, r in self.run.state.records.items() if r["kind"] == self.kind}

    def _delta(self) -> tuple[dict[str, str], list[str]]:
        installed, before = self.manager.installed(), self.point["packages"]
        present = {*installed, *self.manager.half_installed()}
        ours = {name for record in self.records.values() for name in record["added"]}
        kernel_bound = {
            name for name in ours for kernel in self.host.glob("/lib/modules/*") if os.path.basename(kernel) in name
        }
        return (
            {name: version for name, version in before.items() if version and version not in installed.get(name, [])},
            [name for name in sorted(ours - kernel_bound) if name in present and before.get(name, "") is None],
        )

    def _loaded(self, names: Iterable[str]) -> list[Record]:
        touched = [record for record in self.records.values() if set(names) & {*record["added"], *record["requested"]}]
        return [record for record in touched if self.run.loaded(*record["modules"])]

    def _files(self, install: Mapping[str, str]) -> list[str]:
        saved = self.manager.saved(_FOLDER)
        lost = [f"{name} {version}" for name, version in install.items() if (name, version) not in saved]
        if lost:
            raise FleetError(
                f"{_FOLDER} lacks {', '.join(lost)}. Ask for that version with accel_driver_version and run site.yml."
            )
        return [saved[package] for package in install.items()]

    def plan(self) -> list[HostChange]:
        install, remove = self._delta()
        if install or remove:
            site_packages.refuse_forbidden(self.run, self.manager, Transaction(install, remove), pins=False)
            for name in site_packages.unfinished_kernels(self.run, self.manager):
                self.run.note(f"{name} is configured too: someone else left its install unfinished.")
        self._files(install)
        if self._loaded([*install, *remove]):
            needs = REBOOT
        elif install or remove:
            needs = RESTART
        else:
            needs = NONE
        texts = {
            **{name: f"go back to {version}" for name, version in install.items()},
            **dict.fromkeys(remove, "remove"),
        }
        return [
            HostChange(self.component, "package", name, text, needs, disruptive=True) for name, text in texts.items()
        ]

    def apply(self) -> None:
        install, remove = self._delta()
        for record in self._loaded([*install, *remove]):
            effects.owe_reboot(self.run, record["scope"], "packages went back under their loaded modules")
        for resource in self.run.recipe["resources"]:
            if set(resource.get("packages", ())) & set(install):
                for rebuild in rebuilds(self.run, resource):
                    rebuild.mark(in_order=False)
        self.run.state.begin_install([*install, *remove])
        self.run.state.save()
        self.index.prepare(site_packages.our_holds(self.run))
        with install_scripts.preserving(self.run, [*install, *remove]):
            self.manager.commit_files(self._files(install), remove)
        self.run.state.installing = []
        if not self.followed:
            self.index.discard()
