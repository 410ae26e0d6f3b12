"""Find settings in the file of NVIDIA's container runtime that keep containers from their GPUs.

The file is the site's, and rootless engines need some of these, so it is never edited. A setting that defeats this
host's engine stops the run before any change. One that does not is named in a note.
"""

from __future__ import annotations

import re

from .._errors import FleetError
from .._facts.text import names
from .._versions import numbers
from . import systemd
from .step import HostChange, Order, Step
from .toml_lines import settings

_CLI, _RUNTIME = "nvidia-container-cli", "nvidia-container-runtime"
_USUAL_CLI = "/usr/bin/nvidia-container-cli"
# The modes that work. csv is left out: it is for Tegra.
_MODES = ("auto", "cdi", "jit-cdi", "legacy")


class ToolkitSettings(Step):
    kind = "probe"
    order = Order.PROBES

    def plan(self) -> list[HostChange]:
        path = self.resource["path"]
        found = settings(self.host.value(path))
        always, through_hook = self._faults(found), self._faults_of_the_hook(found)
        fatal = always + through_hook if through_hook and self._uses_hook(found) else always
        if fatal and not self.run.recipe.get("rollback"):
            raise FleetError(
                f"{path} has {fatal[0]}, so containers can't use the GPUs. Remove that line, or leave the toolkit "
                "as it is with accel_toolkit_owner: image."
            )
        for fault in always + through_hook:
            self.run.note(
                f"{path} has {fault}. Containers that root starts through the legacy hook can't use the GPUs."
            )
        return []

    def _faults(self, found: dict[tuple[str, ...], str]) -> list[str]:
        faults = []
        root = found.get((_CLI, "root")) or "/"
        if not names(self.host, root):
            faults.append(f'root = "{root}", where there is no driver')
        mode = found.get((_RUNTIME, "mode"), "auto")
        if mode not in _MODES:
            faults.append(f'mode = "{mode}"')
        runtimes = re.findall(r"""["']([^"']+)["']""", found.get((_RUNTIME, "runtimes"), ""))
        if runtimes and all(name.startswith("/") and not self.host.which(name) for name in runtimes):
            faults.append(f"runtimes = {found[_RUNTIME, 'runtimes']}, of which none exists")
        return faults

    def _faults_of_the_hook(self, found: dict[tuple[str, ...], str]) -> list[str]:
        faults = []
        if found.get((_CLI, "no-cgroups")) == "true":
            faults.append("no-cgroups = true, which suits only a rootless engine")
        program = found.get((_CLI, "path")) or _USUAL_CLI
        if program != _USUAL_CLI and not self.host.which(program):
            faults.append(f'path = "{program}", which does not exist')
        return faults

    def _uses_hook(self, found: dict[tuple[str, ...], str]) -> bool:
        """Whether root's engine gives containers their GPUs through nvidia-container-cli. `docker --gpus` does."""
        unit = self.resource.get("unit")
        if not unit or (self.host.live and not systemd.active(systemd.show(self.host, unit))):
            return False
        mode = found.get((_RUNTIME, "mode"), "auto")
        version = numbers(self.run.versions.get("toolkit") or self.resource.get("version") or "")
        old_default = mode == "auto" and bool(version) and version < (1, 18)
        return self.resource["engine"] == "docker" or mode == "legacy" or old_default
