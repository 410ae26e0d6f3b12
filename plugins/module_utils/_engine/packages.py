"""Install, change and remove all of a recipe's packages in one transaction.

It takes two where an RDMA stack must precede the GPU driver.
"""

from __future__ import annotations

from .._errors import FleetError
from .._host import HEADER
from .._resources import Resource
from .._state import Record
from .._users import accelerator_users
from . import effects, install_scripts, rollback, runfile, site_packages
from .files import File
from .index import Index
from .kernel_modules import rebuilds
from .managers.base import Transaction
from .package_sets import PackageSet, expand, named
from .step import NONE, REBOOT, RESTART, HostChange, Order, Step

_KERNELS = ("linux-image-[0-9]*", "kernel", "kernel-core", "kernel-default", "kernel[0-9].[0-9][0-9]")


class Packages(Step):
    """The one step for all of a recipe's package sets.

    `stale` are the records of sets that the recipe no longer has. The steps `between` run after the first transaction.
    """

    kind = "packages"
    order = Order.PACKAGES

    def __init__(self, index: Index, resources: list[Resource], stale: dict[str, Record], between: list[Step]) -> None:
        super().__init__(index.run, {"component": "packages"}, "packages")
        self.index, self.manager, self.stale, self.between = index, index.manager, stale, between
        self.installed = self.manager.installed()
        self.sets = [
            package_set
            for resource in resources
            for package_set in expand(resource, self.run.kernels, self._record(resource["id"]))
        ]
        self.requests: list[tuple[PackageSet, Transaction]] = []
        self.removals: dict[str, Record] = {}
        self.wanted, self.outcome = Transaction(), Transaction()
        self._changes: list[HostChange] | None = None
        self._restored = False
        self._unfinished_kernels: dict[str, str] = {}

    def _record(self, name: str) -> Record:
        return self.run.state.records.get(f"packages:{name}", {})

    def _ours(self) -> set[str]:
        records = self.run.state.records.values()
        return {name for record in records if record["kind"] == self.kind for name in record["added"]}

    def pins(self) -> list[File]:
        """The files that pin the held sets to their versions. Call it after `plan`, which chooses the versions."""
        pins = []
        for one in self.sets:
            pin = self.manager.pin(one.id, one.family, one.target) if one.target and one.resource.get("hold") else None
            if pin:
                resource: Resource = {"type": "packages", "component": one.resource["component"], "path": pin[0]}
                pins.append(File(self.run, {**resource, "content": HEADER + pin[1]}, Order.SOURCES))
        return pins

    def assume_restored(self) -> None:
        """In a rollback, plan for the packages as they will be once the cached ones are back."""
        before = rollback.point_of(self.run)["packages"]
        ours = self._ours()
        kept = {name: v for name, v in self.installed.items() if before.get(name, "") is not None or name not in ours}
        self.installed = {**kept, **{name: [version] for name, version in before.items() if version}}
        self._restored = True

    def plan(self) -> list[HostChange]:
        if self._changes is None:
            self._resolve()
            self._changes = self._describe()
        return self._changes

    def _resolve(self) -> None:
        resumes = not self.run.recipe.get("rollback")
        for one in self.sets:
            one.version_order, one.alternatives = self.manager.version_order, self.index.versions_of
            present = one.record.get("edition") or one.resource.get("found")
            one.new_edition = resumes and present not in (None, one.resource.get("edition"))
            one.keep_version(self.installed)
            install_scripts.check_module(self.run, one, self.installed)
        needed = any(one.must_change(self.installed) or self._unfinished(one) for one in self.sets)
        self._postpone_extras(needed)
        if needed:
            self.index.refresh()
        with_extras = [one for one in self.sets if one.extras(self.installed)]
        blocker = None
        try:
            self._request()
            if with_extras and not needed and set(self._replaced()) - set(self.removals):
                blocker = "it would replace other packages"
        except FleetError as error:
            if not with_extras:
                raise
            blocker = f"it can't be had. {error}".rstrip(".")
        if blocker:
            for one in with_extras:
                one.leave_out(one.extras(self.installed), blocker)
            self._request()
        for one in self.sets:
            for name, reason in one.left_out.items():
                self.run.note(f"{name} is left as it is: {reason}. {one.resource.get('remedy_of_extras', '')}".strip())

    def _unfinished(self, one: PackageSet) -> bool:
        return not self.run.recipe.get("rollback") and bool(one.record.get("former"))

    def _postpone_extras(self, needed: bool) -> None:
        """Leave out the extras that must wait for a later run.

        A missing extra is added only along with other packages, or to an idle host. An installed one is replaced only
        when its set changes.
        """
        for one in self.sets:
            extras = one.extras(self.installed)
            if not extras or one.must_change(self.installed) or self._unfinished(one):
                continue
            one.leave_out([name for name in extras if name in self.installed], f"it moves with the next {one.id}")
            missing = one.extras(self.installed)
            if missing and self.run.recipe.get("rollback"):
                one.leave_out(missing, "a rollback adds nothing")
            elif missing and not needed and self.host.live and accelerator_users(self.host):
                one.leave_out(missing, "it is installed by a run that finds the accelerators idle")

    def _request(self) -> None:
        """Work out the transaction that the sets ask for, and all that it would do."""
        self.requests, self.outcome, self._unfinished_kernels = [], Transaction(), {}
        lacking = [one for one in self.sets if one.lacking(self.installed) or self._unfinished(one)]
        if lacking:
            self.index.refresh()
            self.index.prepare(site_packages.our_holds(self.run))
            names = {name for one in lacking for name in one.lacking(self.installed) + one.names}
            present = [*self.installed, *self.manager.half_installed()]
            names |= {name for name in present if any(named(name, one.family) for one in lacking)}
            offered = self.manager.available(sorted(names))
            half = {name: [version] for name, version in self.manager.half_installed().items()}
            for one in lacking:
                self._refuse_excluded(one, offered)
                permitted = site_packages.permitted(self.run, self.manager, one, offered, self.installed)
                self.requests.append((one, one.choose(self.installed, half, permitted, self.manager.warning)))
        # A set that is not held moves with the site's own upgrades, and has no version of ours.
        self.run.versions.update({one.id: one.target for one in self.sets if one.target and one.resource.get("hold")})
        self.wanted.install = {name: v for _one, request in self.requests for name, v in request.install.items()}
        self.wanted.remove = [name for _one, request in self.requests for name in request.remove]
        self.removals = self._unwanted()
        if self.wanted or self.removals:
            self._simulate()

    def _refuse_excluded(self, one: PackageSet, offered: dict[str, list[str]]) -> None:
        """Refuse a member that a repository has and a setting of the site's hides, and name that setting."""
        for name in one.lacking(self.installed):
            if not one.newest(offered.get(name, [])) and name not in one.extras(self.installed):
                setting, versions = self.manager.excluded(name)
                if one.newest(versions):
                    raise FleetError(
                        f"The repositories have {name} {one.newest(versions)}, and the setting {setting} hides it. "
                        f"Let {name} through there, or install it by hand."
                    )

    def _unwanted(self) -> dict[str, Record]:
        """The packages that we added and nothing asks for any more, each with its record."""
        asked = {name for one in self.sets for name in one.names}
        half = {} if self._restored else self.manager.half_installed()
        present = {*self.installed, *half} - asked - set(self.wanted.install)
        found = {name: record for record in self.stale.values() for name in record["added"]}
        for one in self.sets:
            dropped = [] if {"per_kernel", "follows"} & set(one.resource) else one.record.get("requested", [])
            found.update({name: one.record for name in dropped if name in one.record["added"]})
        return {name: record for name, record in found.items() if name in present}

    def _simulate(self) -> None:
        pins = {pin.name: pin.resource["content"] for pin in self.pins()}
        self.index.prepare(site_packages.our_holds(self.run), pins)
        self._respect_site()
        self._spare_what_others_need()
        self.wanted.remove = sorted({*self.wanted.remove, *self.removals})
        self.wanted = self.manager.with_dependencies(self.wanted)
        self.outcome = self.manager.simulate(self.wanted) if self.wanted else Transaction()
        for one, _request in self.requests:
            one.check(self.outcome)
        self._align_strays()
        site_packages.refuse_forbidden(self.run, self.manager, self.outcome)
        for rival in self.manager.outranked(self.wanted.install):
            self.run.override(f"{rival}. The pin stays, and the recipe's version is installed.")
        asked = self.run.resources("kernel")
        images = [f"{name} {v}" for name, v in self.outcome.install.items() if named(name, _KERNELS) and not asked]
        if images:
            raise FleetError(
                f"The wanted packages would bring another kernel along ({images[0]}), and none is installed unasked. "
                "Run the kernel playbook first."
            )
        pulled = [name for record in self.removals.values() for name in record["pulled"]]
        expected = {*self._ours(), *self.wanted.remove, *pulled}
        foreign = [name for name in self.outcome.remove if name not in expected and not self._of_a_set(name)]
        if foreign:
            raise FleetError(
                f"The wanted packages would remove {', '.join(foreign)}, which accel.fleet did not install. "
                "Remove those by hand, or ask for the version that they need."
            )

    def _respect_site(self) -> None:
        """Refuse a request that the site's settings or unfinished installs stand against, before the solver fails."""
        own = [name for one in self.sets for name in [*one.names, *one.family]]
        self._unfinished_kernels = site_packages.unfinished_kernels(self.run, self.manager, own)
        request = Transaction(self.wanted.install, [*self.wanted.remove, *self.removals])
        site_packages.refuse_forbidden(self.run, self.manager, request)

    def _align_strays(self) -> None:
        """Ask for the set's own version of each relative that would come at another.

        Where any version satisfies a dependency, a package manager takes the newest.
        """
        strays = {name: one for one, _request in self.requests for name in one.strays(self.outcome)}
        offered = self.manager.available(sorted(strays)) if strays else {}
        versions = {name: one.newest(offered.get(name, [])) for name, one in strays.items()}
        aligned = {name: version for name, version in versions.items() if version and name not in self.wanted.install}
        if aligned:
            self.wanted.install.update(aligned)
            self.outcome = self.manager.simulate(self.wanted)

    def expected(self) -> dict[str, list[str]]:
        """The installed packages as they will be after the transaction."""
        kept = {name: versions for name, versions in self.installed.items() if name not in self.outcome.remove}
        return {**kept, **{name: [version] for name, version in self.outcome.install.items()}}

    def _of_a_set(self, name: str) -> bool:
        """Whether an installed package is part of a stack that is changing, and not a library beside it."""
        return any(one.covers(name, self.installed) for one, _request in self.requests)

    def _spare_what_others_need(self) -> None:
        """Keep a package of ours if removing it would also remove one that is meant to stay."""
        going = {*self.removals, *self.wanted.remove}
        pulled = {name for record in self.removals.values() for name in record["pulled"]}

        def also_removed(names: list[str]) -> set[str]:
            return set(self.manager.simulate(Transaction(remove=names)).remove) - going - pulled

        if not self.wanted.install and self.removals and also_removed(list(self.removals)):
            for name in list(self.removals):
                needed_by = also_removed([name])
                if needed_by:
                    self.run.leave(f"package {name}: {', '.join(sorted(needed_by))} needs it")
                    del self.removals[name]

    def _swaps_loaded(self, one: PackageSet, request: Transaction) -> bool:
        """Whether a set replaces the files of a module that is loaded: another version of it, or the kernel's own."""
        first = not any(name in self.installed for name in one.names) and not one.record
        flavour = any(named(name, one.resource.get("core", [])) for name in self.outcome.remove)
        prefer = one.resource.get("prefer")
        moves = prefer != one.target if prefer else bool(one.former_versions(self.installed) or first)
        moves |= "displaces" in one.resource
        return bool(request) and (moves or flavour) and self.run.loaded(*one.resource.get("modules", []))

    def _describe(self) -> list[HostChange]:
        changes = []
        described: set[str] = set()
        for one, request in self.requests:
            swaps = self._swaps_loaded(one, request)
            if runfile.is_displaced_by(one.resource):
                changes.append(_change("driver", f"runfile {one.resource.get('prefer')}", "remove", swaps, True))
            for name, version in request.install.items():
                before = ", ".join(self.installed.get(name, [])) if not one.resource.get("per_kernel") else ""
                text = f"change from {before} to {version}" if before else f"install {version}"
                # A new kernel becomes the default as it is installed, so it goes to a canary first.
                reboots = swaps or one.resource["component"] == "kernel"
                changes.append(_change(one.resource["component"], name, text, reboots, bool(before)))
            described.update(request.install)
        component = self.requests[0][0].resource["component"] if self.requests else ""
        for name in self.outcome.remove:
            record = self.removals.get(name, {})
            swaps = self.run.loaded(*record.get("modules", []))
            scope = record.get("scope") or self._owner(name, component)
            changes.append(_change(scope, name, "remove", swaps, True))
        replaced = self._replaced()
        for name, version in self.outcome.install.items():
            if name not in described and replaced.get(name, version) != version:
                text = f"change from {', '.join(self.installed[name])} to {version}"
                changes.append(_change(self._owner(name, component), name, text, False, True))
            elif name not in described and name in self.wanted.install:
                changes.append(_change(self._owner(name, component), name, f"install {version}", False, False))
        for name, version in self._unfinished_kernels.items() if self.outcome else ():
            text = f"configure {version}, whose install someone else left unfinished"
            changes.append(_change(self._owner(name, component), name, text, False, True))
        unfinished = [
            one
            for one in self.sets
            if one.record.get("former") or (self._restored and one.record and one.record["version"] != one.target)
        ]
        if not changes:
            changes += [HostChange(one.resource["component"], self.kind, one.id, "finish") for one in unfinished]
            changes += [HostChange(r["scope"], self.kind, key.split(":")[1], "forget") for key, r in self.stale.items()]
        return changes

    def _owner(self, name: str, default: str) -> str:
        families = (one.resource["component"] for one, _request in self.requests if named(name, one.family))
        return str(next(families, default or next((record["scope"] for record in self.removals.values()), "")))

    def _replaced(self) -> dict[str, str]:
        """The installed versions that an upgrade takes away. Kernels stay beside their successors."""
        beside = {name for one in self.sets if one.resource.get("per_kernel") for name in one.names}
        beside |= {
            name for name in self.outcome.install if named(name, (*_KERNELS, "kernel*-core", "kernel*-modules*"))
        }
        touched = [name for name in [*self.outcome.install, *self.outcome.remove] if name not in beside]
        return {name: self.installed[name][0] for name in touched if name in self.installed}

    def _to_restore(self) -> dict[str, str]:
        """The packages and versions that a rollback would bring back.

        A system library that was upgraded with them stays, since its old version is seldom available.
        """
        stack = {*self._ours(), *self.outcome.remove}
        return {name: version for name, version in self._replaced().items() if name in stack or self._of_a_set(name)}

    def dry_run(self) -> None:
        self._cache_for_rollback()

    def _cache_for_rollback(self) -> None:
        if rollback.wanted(self.run) and self.host.live:
            rollback.cache(self.index, self._to_restore(), site_packages.our_holds(self.run))

    def stage(self) -> None:
        if self.wanted.install:
            self.manager.download(self.wanted)
            self.index.mark_staged()
        self._cache_for_rollback()

    def apply(self) -> None:
        if self.outcome:
            self._record_intent()
            if any(runfile.is_displaced_by(one.resource) for one in self.sets):
                runfile.uninstall(self.run)
            early = [request for one, request in self.requests if one.resource.get("early")]
            stack = any(one.resource.get("rebuilds") and request for one, request in self.requests)
            between = [step for step in self.between if step.plan()]
            if (stack or between) and len(early) < len(self.requests):
                first = Transaction({name: v for request in early for name, v in request.install.items()})
                first.remove = [name for request in early for name in request.remove]
                if first:
                    self.manager.commit(self.manager.with_dependencies(first))
                for step in between:
                    step.apply()
            self._load_awaited_modules()
            with install_scripts.preserving(self.run, self._replaced()):
                self.manager.commit(self.wanted)
            self.run.state.installing = []
            self.index.discard()
            self.installed = self.manager.installed()
        self._record_outcome()

    def _awaiting(self) -> dict[str, str]:
        """The wanted packages that can't be installed before a module is loaded, each with that module."""
        modules = [(install_scripts.awaited_module(self.run, one), request) for one, request in self.requests]
        return {name: module for module, request in modules if module for name in request.install}

    def _load_awaited_modules(self) -> None:
        """Load the modules that some packages need before they can be installed.

        All other packages are installed first, since one of them brings the module.
        """
        awaiting = self._awaiting()
        others = {name: version for name, version in self.wanted.install.items() if name not in awaiting}
        if awaiting and others:
            self.manager.commit(Transaction(others, self.wanted.remove))
        for module in sorted(set(awaiting.values())):
            self.host.must(f"load the module {module}", ["modprobe", module], 600)

    def _record_intent(self) -> None:
        new = [name for name in self.outcome.install if name not in self.installed]
        self.run.state.begin_install([*self.outcome.install, *self.outcome.remove])
        rollback.remember(self.run, {**dict.fromkeys(new), **self._to_restore()})
        for one, request in self.requests:
            if self._swaps_loaded(one, request):
                effects.owe_reboot(self.run, one.resource["component"], f"{one.id} changed under its loaded modules")
            if request:
                for rebuild in rebuilds(self.run, one.resource):
                    rebuild.mark()
            if one.resource.get("permanent"):
                continue
            former = one.former_versions(self.installed)
            own = [name for name in new if one.owns(name, self.outcome.install[name])]
            blank: Record = {
                "kind": self.kind,
                "scope": one.resource["component"],
                "added": [],
                "pulled": [],
                "requested": [],
            }
            one.record = record = self.run.state.records.setdefault(f"packages:{one.id}", blank)
            record.update(
                {"version": one.target, "former": former, "modules": one.resource.get("modules", []), "relatives": []}
            )
            record["added"] = sorted({*record["added"], *own})
            record["requested"] = sorted({*record["requested"], *one.names})
            theirs = {
                name: v
                for name, v in self._replaced().items()
                if name not in self._ours() and one.owns(name, one.target or v)
            }
            record["replaced"] = {**theirs, **record.get("replaced", {})}
        claimed = self._ours()
        if self.requests:
            last, _request = self.requests[-1]
            if last.record:
                last.record["pulled"] = sorted({*last.record["pulled"], *(name for name in new if name not in claimed)})
        for record in self.removals.values():
            if self.run.loaded(*record["modules"]):
                effects.owe_reboot(
                    self.run, record["scope"], f"{record['modules'][0]} is loaded and its package is gone"
                )
        self.run.state.save()

    def _record_outcome(self) -> None:
        for one in self.sets:
            one.resource.pop("displaces", None)
            lacking = [name for name in one.lacking(self.installed) if name in one.names]
            if lacking:
                found = ", ".join(f"{name} {' '.join(self.installed.get(name, ['missing']))}" for name in lacking)
                raise FleetError(f"After the install, {one.id} should be at {one.target or one.request}, but: {found}.")
            if one.record:
                relatives = [name for name in one.relatives(self.installed) if name in one.record["added"]]
                one.record.update({"version": one.target, "former": [], "relatives": relatives})
                one.record["edition"] = one.resource.get("edition")
                if not one.resource.get("per_kernel"):
                    one.record["requested"] = sorted(one.names)
        for key, record in self.stale.items():
            self.manager.purge(record["added"])
            for name in record["pulled"]:
                if name in self.installed and name not in self._ours():
                    self.run.leave(f"package {name}: came as a dependency")
            for name, version in record.get("replaced", {}).items():
                if self.installed.get(name) != [version]:
                    self.run.leave(f"package {name}: was there before us, at {version}")
            self.run.state.records.pop(key, None)
        self.stale, self._changes = {}, []
        self.run.state.save()


def _change(scope: str, name: str, text: str, swaps_loaded: bool, replaces: bool) -> HostChange:
    """One package's line of the plan.

    Replacing or removing any package waits for a drain: its scripts may restart services.
    """
    if swaps_loaded:
        needs = REBOOT
    elif replaces:
        needs = RESTART
    else:
        needs = NONE
    return HostChange(scope.split("/")[0], "package", name, text, needs, disruptive=needs != NONE)
