"""The CDI specification, through which containers get their accelerators."""

from __future__ import annotations

import json
import os
import re

from .._host import Host
from .probes import Probe
from .step import Change, Finding, Step

# The files that a specification takes from the host: device nodes, mounts and hooks.
_HOST_PATH = re.compile(r"""\b(?:hostPath|path)["']?\s*:\s*["']?(/[^"'\s,}]+)""")


class Cdi(Probe):
    """A CDI specification that can be read and whose host paths all exist. Every driver or MIG change outdates it."""

    kind = "cdi"

    def problems(self) -> list[str]:
        fault = self._fault(self.name) if self.host.exists(self.name) else "is missing"
        return [f"{self.name} {fault}"] if fault else []

    def _fault(self, path: str) -> str | None:
        """Why an engine could not use a specification."""
        text = self.host.read(path) or ""
        if gone := [name for name in _HOST_PATH.findall(text) if not self.host.exists(name)]:
            return f"names {gone[0]}, which is gone"
        if path.endswith(".json") and not _has_devices(text):
            return "is no CDI specification"
        # The vendor's program reads them as an engine does, and names each that it can't use.
        complaints = self.host.ask(*self.resource["list"]).err.splitlines() if "list" in self.resource else []
        complaint = next((line for line in complaints if path in line), None)
        return complaint and f"can't be used: {complaint.rpartition('msg=')[2][:400]}"

    def _of_others(self) -> list[str]:
        """Faults of the specifications that containers get in place of ours, which are not ours to write."""
        # One under /var/run wins over one under /etc.
        remedies = {self.name.replace("/etc/cdi/", "/var/run/cdi/"): f"It hides {self.name}, so remove it"}
        if "of_plugin" in self.resource:
            remedies[self.resource["of_plugin"]] = "Delete the device plugin's pod on this node, which writes it anew"
        faults = {path: self._fault(path) for path in remedies if path != self.name and self.host.exists(path)}
        return [f"{path} {fault}. {remedies[path]}" for path, fault in faults.items() if fault]

    def _usable(self) -> bool:
        return self.host.live and self.run.settled and self.run.loaded(self.resource["module"])

    def plan(self) -> list[Change]:
        return [self.change("generate")] if self._usable() and self.problems() else []

    def programs(self) -> list[tuple[str, ...]]:
        """While packages are still to change, the toolkit may be among them."""
        return [(self.resource["generate"][0],)] if self.run.settled else []

    def apply(self) -> None:
        self.remember(ours=not self.host.exists(self.name))
        self.run.state.save()
        os.makedirs(os.path.dirname(self.name), exist_ok=True)
        self.host.must(f"generate {self.name}", self.resource["generate"], 300)

    def verify(self) -> list[Finding]:
        unlinked = without_char_link(self.host) if self._usable() else []
        if unlinked:
            self.run.note(
                f"/dev/char has no link to {unlinked[0]}, so a systemd reload can cut containers that don't use CDI "
                "off from their GPUs. Run `nvidia-ctk system create-dev-char-symlinks --create-all` at boot."
            )
        others = self._of_others() if self._usable() else []
        # On a drained node they are about to be written anew, and are no reason to roll a change back.
        if self.run.restart:
            for text in others:
                self.run.note(f"{text}.")
            others = []
        return [*super().verify(), *map(self.finding, others)] if self._usable() else []


def _has_devices(text: str) -> bool:
    try:
        return bool(json.loads(text)["devices"])
    except (ValueError, LookupError, TypeError):
        return False


def without_char_link(host: Host) -> list[str]:
    """NVIDIA's devices that systemd can't find by their numbers."""
    numbers = {path: os.stat(host.path(path)).st_rdev for path in host.glob("/dev/nvidia[0-9]*")}
    return [path for path, n in numbers.items() if n and not host.exists(f"/dev/char/{os.major(n)}:{os.minor(n)}")]


class CdiUndo(Step):
    kind = "cdi"

    def plan(self) -> list[Change]:
        return [self.change("remove" if self.record.get("ours", True) else "forget")] if self.record else []

    def apply(self) -> None:
        if self.record.get("ours", True):
            self.host.remove(self.name)
        self.forget()
