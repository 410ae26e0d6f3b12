"""Build kernel modules for each kernel that may boot, configure them, and load them."""

from __future__ import annotations

import re

from .._errors import FleetError
from .._host import Host
from .._resources import Resource
from .._versions import matches
from . import blacklists, effects
from .files import own_file
from .module_settings import ModuleSettings, settings_of
from .step import BUILD_SECONDS, REBOOT, Deviation, HostChange, Order, Run, Step


def _field(host: Host, names: list[str], kernel: str, field: str) -> str | None:
    """One field of modinfo's, for the first of these names that the kernel has a module of."""
    base = [] if host.live else ["-b", host.root]
    for name in names:
        result = host.ask("modinfo", *base, "-k", kernel, name)
        if result.ok:
            return "".join(re.findall(rf"^{field}:[ \t]*(.*)", result.out, re.MULTILINE)[:1]).strip()
    return None


def _modinfo(step: Step, kernel: str, field: str) -> str | None:
    return _field(step.host, step.resource.get("files") or [step.name], kernel, field)


def module_file(host: Host, name: str, kernel: str) -> str | None:
    """The file from which a kernel would load a module."""
    return _field(host, [name], kernel, "filename")


def loads(module: Resource) -> bool:
    """Whether we load this module, now and at each boot."""
    return bool(module.get("load", not module.get("blacklist")))


class Built(Step):
    """Ensures that an out-of-tree module is built, at its package's version, for the running kernel and the next."""

    kind = "build"
    order = Order.BUILDS

    def _why_unbuilt(self, kernel: str) -> str | None:
        if self.resource.get("replaces_in_tree"):
            path = _modinfo(self, kernel, "filename")
            return None if path and f"{kernel}/kernel/" not in path else "only the kernel's own is there"
        version, wanted = _modinfo(self, kernel, "version"), self.run.versions.get(self.resource.get("version_of", ""))
        if version is None:
            return "it is missing"
        return None if matches(version, wanted) else f"version {version} is there, not {wanted}"

    def plan(self) -> list[HostChange]:
        kernels = self.run.kernels if self.host.live else []
        changes = [self.change(f"build for kernel {kernel}") for kernel in kernels if self._why_unbuilt(kernel)]
        if self._for_initramfs():
            changes.append(self.change("put it into the initramfs", REBOOT))
        return changes

    def programs(self) -> list[tuple[str, ...]]:
        """Only modinfo. DKMS need not be there yet, since the recipe installs it."""
        return [("modinfo",)]

    def _versions(self) -> tuple[str, str] | None:
        """The module's loaded version and its version on disk, if they differ. The kernel's own modules have none."""
        if not self.host.live or not self.run.loaded(self.name):
            return None
        loaded = self.host.value(f"/sys/module/{self.name}/version")
        on_disk = _modinfo(self, self.host.value("/proc/sys/kernel/osrelease") or "", "version")
        differs = on_disk and on_disk != loaded and (loaded or self.resource.get("replaces_in_tree"))
        return (loaded or "of the kernel's own", on_disk or "") if differs else None

    def _for_initramfs(self) -> str | None:
        """A description of the module, if the initramfs must be rebuilt for it and no reboot is owed for that yet.

        Otherwise early boot would load the initramfs's copy of the kernel's own module, and never ours.
        """
        versions = self._versions() if self.resource.get("replaces_in_tree") else None
        what = f"The module {self.name} {versions[1]}" if versions else None
        return what if what and not effects.awaits_reboot(self.run, what) else None

    def apply(self) -> None:
        for kernel in filter(self._why_unbuilt, self.run.kernels):
            result = self.host.run(["dkms", "autoinstall", "-k", kernel], BUILD_SECONDS)
            reason = self._why_unbuilt(kernel)
            if reason:
                raise FleetError(
                    f"The module {self.name} did not build for kernel {kernel}: {reason}. DKMS said: {result.reason} "
                    "Do not reboot into that kernel; choose a driver version that supports it."
                )
        what = self._for_initramfs()
        if what:
            owed = {"run": self.run.recipe["system"]["initramfs"], "reboot": True}
            effects.owe(self.run, self.component, owed, what, None)
            self.run.state.save()

    def verify(self) -> list[Deviation]:
        """Ask for a reboot if the loaded module is not the one on disk. Nothing else swaps them safely."""
        versions = self._versions()
        if not versions:
            return []
        return [self.deviation(f"{self.name} {versions[0]} is loaded and {versions[1]} is on disk", REBOOT)]


class Rebuild(Step):
    """Builds DKMS modules again after the RDMA core under them changed. Otherwise peer memory would not load."""

    kind = "rebuild"
    order = Order.BUILDS

    def _sources(self) -> list[str]:
        status = self.host.run(["dkms", "status"]).out if self.host.live else ""
        found = re.findall(rf"^({re.escape(self.name)}[\w-]*)(?:/|, )([^,:\s]+)", status, re.MULTILINE)
        return sorted({f"{name}/{version}" for name, version in found})

    def mark(self, in_order: bool = True) -> None:
        """Record that the modules need a rebuild. Call it before the RDMA core changes.

        With `in_order`, the core is installed before any new module is, so only the sources that exist now need it.
        """
        sources = self._sources()
        if sources:
            self.remember({})["sources"] = sources if in_order else None

    def plan(self) -> list[HostChange]:
        return [self.change("rebuild against the new RDMA core")] if self.record else []

    def apply(self) -> None:
        marked = self.record["sources"]
        for source in [source for source in self._sources() if marked is None or source in marked]:
            for kernel in self.run.kernels:
                for verb in ("build", "install"):
                    argv = ["dkms", verb, "--force", source, "-k", kernel]
                    self.host.must(f"rebuild {source} for kernel {kernel}", argv, BUILD_SECONDS)
        self.forget()


def rebuilds(run: Run, resource: Resource) -> list[Rebuild]:
    return [Rebuild(run, resource, name) for name in resource.get("rebuilds", [])]


class _Loaded(Step):
    kind = "module"
    order = Order.LOADS

    def plan(self) -> list[HostChange]:
        if not self.host.live or not self.run.settled or self.run.loaded(self.name):
            return []
        if self.resource.get("optional") and _modinfo(self, self.run.kernels[0], "filename") is None:
            self.run.note(f"Skipped the optional module {self.name}: this kernel lacks it.")
            return []
        return [self.change("load")]

    def programs(self) -> list[tuple[str, ...]]:
        return [("modprobe",)]

    def apply(self) -> None:
        self.host.must(f"load the module {self.name}", ["modprobe", self.name], 600)

    def verify(self) -> list[Deviation]:
        return [self.deviation(f"The module {self.name} is not loaded")] if self.plan() else []


def module_steps(run: Run, resources: list[Resource]) -> list[Step]:
    """The steps for one component's modules. They share two files, which keep the recipe's order."""
    first = resources[0]
    steps: list[Step] = []
    name = f"accel-fleet-{first['component']}.conf"
    if settings_of(resources):
        steps.append(ModuleSettings(run, resources, f"/etc/modprobe.d/{name}"))
    loaded = [module for module in resources if loads(module)]
    if loaded:
        steps.append(own_file(run, first, f"/etc/modules-load.d/{name}", "".join(f"{m['name']}\n" for m in loaded)))
        steps.append(blacklists.LoadedByName(run, loaded))
        steps += [blacklists.NextBoot(run, module, module["name"]) for module in loaded]
    built = [Built(run, module, module["name"]) for module in resources if module.get("built")]
    return [*steps, *built, *(_Loaded(run, module, module["name"]) for module in loaded)]
