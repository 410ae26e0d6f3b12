"""Choose the kernels that a recipe's modules must exist for, and set the one that boots."""

from __future__ import annotations

import shlex

from .._errors import FleetError
from .._resources import Resource
from .._versions import rpm_order, without_epoch
from . import effects, grub
from .files import own_file
from .index import Index
from .package_sets import kernel_version
from .step import REBOOT, Deviation, HostChange, Order, Run, Step

_KERNEL_FILE = f"{grub.DROP_INS}/zz-accel-fleet-kernel.cfg"


def choose(index: Index) -> list[str]:
    """The kernel that was asked for; otherwise the running one, and the next to boot if that is another."""
    host = index.run.host
    running = host.value("/proc/sys/kernel/osrelease") or index.run.recipe["kernel"]
    asked = next(iter(index.run.resources("kernel")), None)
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
        versions = [without_epoch(version) for version in index.manager.available([prefix]).get(prefix, [])]
        # SUSE's packages carry a build number that the release lacks.
        releases = [(v.rsplit(".", 1)[0] if suffix.startswith("-") else v) + suffix for v in versions]
    releases += grub.installed_kernels(index.run.host)
    alike = [release for release in releases if grub.kernel_series(release) == grub.kernel_series(running)]
    return max([running, *alike], key=rpm_order)


class DefaultKernel(Step):
    """Makes `run.kernels[0]` the one that boots."""

    kind = "kernel"
    order = Order.DEFAULT_KERNEL

    def __init__(self, run: Run, resource: Resource) -> None:
        super().__init__(run, resource, run.kernels[0])
        self.by_drop_in = run.recipe["system"]["boot"] == "grub.d"

    def claims(self) -> list[str]:
        """Keep the drop-in with an earlier choice of kernel, unless the latest is asked for and would not boot."""
        return [] if self.resource["release"] == "latest" and self.plan() else [f"file:{_KERNEL_FILE}"]

    def plan(self) -> list[HostChange]:
        """Plan a change unless this kernel would boot next, both with and without the boot guard's drop-in.

        The guard's choice alone is not enough, since it moves on to any later kernel that gets its modules.
        """
        chosen = grub.next_kernel(self.host) == grub.next_kernel(self.host, without=grub.GUARD) == self.name
        return [] if chosen else [self.change("boot by default", REBOOT, disruptive=True)]

    def programs(self) -> list[tuple[str, ...]]:
        return [("grubby", self.run.recipe["system"]["update_grub"][0] if self.by_drop_in else "grub2-set-default")]

    def apply(self) -> None:
        if self.host.which("grubby"):
            self.host.must("choose the kernel", ["grubby", f"--set-default=/boot/vmlinuz-{self.name}"])
            return
        entry = grub.entry_of(self.host, self.name)
        if not entry:
            raise FleetError(f"GRUB's menu has no entry for kernel {self.name}. Regenerate grub.cfg and run again.")
        if self.by_drop_in:
            update: Resource = {"run": self.run.recipe["system"]["update_grub"]}
            own_file(self.run, self.resource, _KERNEL_FILE, f"GRUB_DEFAULT={shlex.quote(entry)}\n", more=update).apply()
            effects.Commands(self.run, self.resource, self.component).apply()
        else:
            self.host.must("choose the kernel", ["grub2-set-default", entry])

    def verify(self) -> list[Deviation]:
        running = self.host.value("/proc/sys/kernel/osrelease")
        if running == self.name:
            return []
        return [self.deviation(f"kernel {running} is running, not {self.name}", REBOOT)]
