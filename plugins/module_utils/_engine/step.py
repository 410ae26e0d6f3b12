"""What every resource type is made of: steps that plan, apply and verify, and the run that they share."""

from __future__ import annotations

import enum
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Iterable

from .._host import Host
from .._resources import HostRecipe, Resource
from .._state import Record, State

NONE, RESTART, REBOOT = "none", "restart", "reboot"
CACHE = "/var/cache/accel-fleet"
# The time limit for anything that may compile a kernel module.
BUILD_SECONDS = 4 * 3600
# A resource's keys that describe this run rather than the wanted state.
TRANSIENT_KEYS = ("prefer", "found", "rivals", "upload", "displaces", "foreign")


def strongest(needs: Iterable[str]) -> str:
    return max(needs, key=(NONE, RESTART, REBOOT).index, default=NONE)


class Order(enum.IntEnum):
    """When a step is applied. From LOADS on, steps need the right driver to be running.

    NETWORK may cut the host off, so nothing after it downloads. RAILS waits until the controller has confirmed it.
    """

    STOPS = enum.auto()
    SOURCES = enum.auto()
    PACKAGES = enum.auto()
    INSTALLERS = enum.auto()
    BUILDS = enum.auto()
    FILES = enum.auto()
    COMMANDS = enum.auto()
    DEFAULT_KERNEL = enum.auto()
    LOADS = enum.auto()
    VALUES = enum.auto()
    SERVICES = enum.auto()
    RESTARTS = enum.auto()
    SETTINGS = enum.auto()
    NETWORK = enum.auto()
    RAILS = enum.auto()
    PROBES = enum.auto()


@dataclass
class HostChange:
    """One line of a plan.

    `needs` is what makes it take effect: nothing, a restart or a reboot. A disruptive change harms running work while
    it is made.
    """

    component: str
    type: str
    name: str
    change: str
    needs: str = NONE
    disruptive: bool = False
    diff: dict[str, str] | None = None

    def __str__(self) -> str:
        return f"{self.name}: {self.change}"


@dataclass
class Deviation:
    """Live state that is not as wanted. If no restart or reboot would fix it, it is a problem."""

    component: str
    text: str
    needs: str = NONE


@dataclass
class Run:
    host: Host
    state: State
    recipe: HostRecipe
    check_mode: bool = False
    restart: bool = False
    safe: bool = False
    notes: list[str] = field(default_factory=list)
    # The settings of the site's that a change passes over or replaces.
    overrides: list[str] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    kernels: list[str] = field(default_factory=list)
    # False while the driver is yet to be installed or awaits a reboot: nothing that needs it is started or judged.
    settled: bool = True
    # A change of the rails will undo itself unless the controller confirms it.
    on_trial: bool = False
    # The node is drained, and must stay so until Slurm has been told of its devices.
    awaits_slurm: bool = False
    # The processes that have the RDMA device of a rail which is to change.
    rail_users: list[dict[str, object]] = field(default_factory=list)

    @property
    def boot_id(self) -> str:
        return self.host.value("/proc/sys/kernel/random/boot_id")

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def override(self, text: str) -> None:
        """Note that a setting of the site's gives way to ours."""
        self.note(text)
        self.overrides.append(text)

    def leave(self, text: str) -> None:
        """Report something that an undo has to leave on the host."""
        if text not in self.leftovers:
            self.leftovers.append(text)

    def resources(self, kind: str) -> list[Resource]:
        return [resource for resource in self.recipe["resources"] if resource["type"] == kind]

    def loaded(self, *modules: str) -> bool:
        """Whether any of these kernel modules is loaded."""
        return any(self.host.exists(f"/sys/module/{module.replace('-', '_')}") for module in modules)


class Step:
    """One thing on the host that can differ from the recipe, such as a file or a service.

    `plan` only reads. `apply` records its intent in the state file before it writes.
    """

    kind = ""
    order = Order.FILES

    def __init__(self, run: Run, resource: Resource, name: str) -> None:
        self.run, self.host, self.resource, self.name = run, run.host, resource, name
        self.scope: str = resource.get("scope") or resource["component"]
        self.component = self.scope.split("/")[0]
        self.key = f"{self.kind}:{name}"

    def claims(self) -> list[str]:
        """The keys of the records that this step still wants. Any other record in the recipe's scope is undone."""
        return [self.key]

    def plan(self) -> list[HostChange]:
        return []

    def apply(self) -> None:
        raise NotImplementedError

    def programs(self) -> list[tuple[str, ...]]:
        """The host's programs that `stage` and `apply` will call. Of each tuple one is enough."""
        return []

    def stage(self) -> None:
        """Download what `apply` will need, so that the node is not drained for it."""

    def dry_run(self) -> None:
        """In check mode, raise the errors that `stage` would."""

    def verify(self) -> list[Deviation]:
        return []

    @property
    def record(self) -> Record:
        return self.run.state.records.get(self.key, {})

    def remember(self, initial: Record) -> Record:
        """Return this step's record, created from `initial` if there is none. The caller saves the state.

        So the record keeps what stood there before our first change.
        """
        return self.run.state.records.setdefault(self.key, {"kind": self.kind, "scope": self.scope, **initial})

    def forget(self) -> None:
        self.run.state.records.pop(self.key, None)
        self.run.state.save()

    def digest(self, change: HostChange) -> str:
        """Tells what a change leads to, wherever it starts from. A saved plan holds it, so no secret goes in."""
        passing = [*TRANSIENT_KEYS, "content", "url"]
        if self.kind == "edit":
            passing.append("sha256")
        resource = {key: value for key, value in self.resource.items() if key not in passing}
        wanted = [type(self).__name__, resource, change.diff and change.diff["after"]]
        # A package's change ends in its version, or in `remove`.
        text = change.change.split()[-1] if change.type == "package" else json.dumps(wanted, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def change(self, text: str, needs: str = NONE, **more: Any) -> HostChange:
        return HostChange(self.component, self.resource.get("type", self.kind), self.name, text, needs, **more)

    def deviation(self, text: str, needs: str = NONE) -> Deviation:
        return Deviation(self.component, text, needs)
