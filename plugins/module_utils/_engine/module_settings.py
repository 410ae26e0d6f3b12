"""Write a component's blacklists and options to modprobe.d, and ask for a reboot only where one changes something."""

from __future__ import annotations

import os
from typing import Any

from .._host import HEADER
from .._resources import Resource
from .files import File
from .step import Order, Run


def settings_of(modules: list[Resource]) -> list[str]:
    """The modules' lines in modprobe.d."""
    return [f"blacklist {module['name']}" for module in modules if module.get("blacklist")] + [
        f"options {module['name']} {' '.join(f'{key}={value}' for key, value in module['options'].items())}"
        for module in modules
        if module.get("options")
    ]


def _lines(text: str | None) -> set[str]:
    return {line for line in (text or "").splitlines() if line.strip() and not line.startswith("#")}


class ModuleSettings(File):
    """The file in modprobe.d. Early boot reads the initramfs's copy of it, so that is rebuilt too."""

    def __init__(self, run: Run, modules: list[Resource], path: str) -> None:
        first = modules[0]
        resource: Resource = {
            "type": first["type"],
            "component": first["component"],
            "scope": first.get("scope"),
            "path": path,
            "content": HEADER + "".join(f"{line}\n" for line in settings_of(modules)),
            "run": run.recipe["system"]["initramfs"],
            "reboot": True,
        }
        super().__init__(run, resource, Order.SOURCES)
        self.drivers = [module["name"] for module in modules if not module.get("blacklist")]

    def effects(self) -> dict[str, Any]:
        present, wanted = _lines(self.host.read(self.name)), _lines(self.resource["content"])
        in_force = self.host.live and present <= wanted and all(map(self._in_force, wanted - present))
        return {**super().effects(), "reboot": not in_force}

    def _in_force(self, line: str) -> bool:
        """Whether the running kernel is already as a boot with this line would leave it."""
        verb, name, *options = line.split()
        if not self.run.loaded(name):
            return True
        if verb == "blacklist":
            return self.run.loaded(*self.drivers) and not self._has_device(name)
        folder = f"/sys/module/{name.replace('-', '_')}/parameters"
        pairs = [option.partition("=") for option in options]
        return all(self.host.value(f"{folder}/{key}") == value for key, _equals, value in pairs)

    def _has_device(self, driver: str) -> bool:
        links = self.host.glob("/sys/bus/pci/devices/*/driver")
        return any(os.path.basename(self.host.resolve(link)) == driver for link in links)
