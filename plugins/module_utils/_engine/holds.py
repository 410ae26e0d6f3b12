"""Hold a set of packages, so that background updates leave it alone.

A set's libraries are held with it. Otherwise dnf would try to upgrade them alone, and give up on the whole upgrade.
"""

from __future__ import annotations

from .._resources import Resource
from .packages import Packages
from .step import HostChange, Order, Step


class Hold(Step):
    """Holds the packages of one set. If the recipe has no set of this name, it releases those that we held."""

    kind = "hold"
    order = Order.INSTALLERS

    def __init__(self, packages: Packages, resource: Resource, name: str) -> None:
        super().__init__(packages.run, resource, name)
        self.packages, self.manager = packages, packages.manager

    def _wanted(self) -> list[str]:
        names = []
        for one in self.packages.sets:
            if one.id == self.name:
                pinned = not one.target or self.manager.pin(one.id, one.family, one.target)
                names += one.names if pinned else one.names + one.relatives(self.packages.expected())
        return names

    def _delta(self) -> tuple[list[str], list[str]]:
        held, wanted, installed = self.manager.held(), self._wanted(), self.packages.installed
        moved = [
            name for name, version in self.record.get("versions", {}).items() if version not in installed.get(name, [])
        ]
        return (
            [name for name in wanted if name not in held or name in moved],
            [name for name in self.record.get("names", []) if name not in wanted],
        )

    def plan(self) -> list[HostChange]:
        hold, release = self._delta()
        text = "; ".join(f"{verb} {', '.join(some)}" for verb, some in (("hold", hold), ("release", release)) if some)
        return [self.change(text)] if text else []

    def apply(self) -> None:
        hold, release = self._delta()
        versions = {name: self.packages.installed[name][0] for name in hold}
        record = self.remember({"names": [], "versions": {}})
        record["names"] = sorted({*record["names"], *hold})
        self.run.state.save()
        self.manager.set_holds(versions, [name for name in release if name in self.manager.held()])
        record["names"] = [name for name in record["names"] if name not in release]
        record["versions"] = {name: {**record["versions"], **versions}.get(name) for name in record["names"]}
        if record["names"]:
            self.run.state.save()
        else:
            self.forget()
