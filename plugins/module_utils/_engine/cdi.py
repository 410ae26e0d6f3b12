"""Generate and check the CDI specification, through which containers get their accelerators."""

from __future__ import annotations

import json
import os
import re

from .._facts.daemons import environment, pids_named
from .._host import Host
from .probes import Probe
from .step import Deviation, HostChange, Step

# The files that a specification takes from the host: device nodes, mounts and hooks.
_HOST_PATH = re.compile(r"""\b(?:hostPath|path)["']?\s*:\s*["']?(/[^"'\s,}]+)""")
_GPU_NAME = re.compile(r"""\bname["']?\s*:\s*["']?(GPU-[\w-]+)""")
# NVIDIA's device plugin: the 15 characters that the kernel keeps of its name, and the sockets that it serves.
_PLUGIN, _PLUGIN_SOCKETS = "nvidia-device-p", "/var/lib/kubelet/device-plugins/nvidia-*.sock"
_OPERATORS_HOOK = "/toolkit/nvidia-cdi-hook"


class Cdi(Probe):
    """Keeps a CDI specification readable, with host paths that all exist. Every driver or MIG change outdates it."""

    kind = "cdi"

    def problems(self) -> list[str]:
        fault = self._fault(self.name) if self.host.exists(self.name) else "is missing"
        kind = self.resource.get("kind")
        if not fault and kind and not re.search(rf"^kind: *{re.escape(kind)}\s*$", self.host.value(self.name), re.M):
            fault = f"is not of the kind {kind}"
        return [f"{self.name} {fault}"] if fault else []

    def _fault(self, path: str) -> str | None:
        """Why a container engine could not use a specification, or None if it could."""
        text = self.host.read(path) or ""
        if gone := [name for name in _HOST_PATH.findall(text) if not self.host.exists(name)]:
            return f"names {gone[0]}, which is gone"
        if path.endswith(".json") and not _has_devices(text):
            return "is no CDI specification"
        if stale := self._absent_gpus(text):
            return f"names {stale[0]}, which this host does not have"
        # The vendor's program reads them as an engine does, and names each that it can't use.
        complaints = self.host.ask(*self.resource["list"]).err.splitlines() if "list" in self.resource else []
        complaint = next((line for line in complaints if path in line), None)
        return complaint and f"can't be used: {complaint.rpartition('msg=')[2][:400]}"

    def _absent_gpus(self, text: str) -> list[str]:
        """The UUIDs in a specification that the driver does not list, as after a GPU was replaced."""
        uuids = _GPU_NAME.findall(text)
        listing = self.host.ask("nvidia-smi", "-L") if uuids else None
        return [uuid for uuid in uuids if uuid not in listing.out] if listing and listing.ok else []

    def _faults_of_other_specs(self) -> list[str]:
        """Faults of the specifications that containers get in place of ours, which are not ours to write."""
        # One under /var/run wins over one under /etc.
        remedies = {self.name.replace("/etc/cdi/", "/var/run/cdi/"): f"It hides {self.name}, so remove it"}
        plugin_spec = self.resource.get("of_plugin")
        strategies = _plugin_strategies(self.host) if plugin_spec else []
        uses_cdi = any("cdi-" in strategy for strategy in strategies)
        # A plugin that has gone over to other strategies leaves its last specification behind.
        if plugin_spec and (uses_cdi or not strategies):
            remedies[plugin_spec] = "Delete the device plugin's pod on this node, which writes it anew"
        faults = {path: self._fault(path) for path in remedies if path != self.name and self.host.exists(path)}
        if plugin_spec and plugin_spec not in faults and uses_cdi:
            faults[plugin_spec] = "is missing"
        if plugin_spec and _OPERATORS_HOOK in (faults.get(plugin_spec) or ""):
            remedies[plugin_spec] = "Only the GPU Operator's toolkit has that. Run the operators playbook first"
        return [
            f"{path} {fault}. {'Remove the other file' if 'conflicting device' in fault else remedies[path]}"
            for path, fault in faults.items()
            if fault
        ]

    def _usable(self) -> bool:
        return self.host.live and self.run.settled and self.run.loaded(self.resource["module"])

    def plan(self) -> list[HostChange]:
        if not self.run.recipe.get("rollback"):
            self.host.require_file(self.name)
        return [self.change("generate")] if self._usable() and self.problems() else []

    def programs(self) -> list[tuple[str, ...]]:
        """The generator, unless packages are still to change: the toolkit that has it may be among them."""
        return [(self.resource["generate"][0],)] if self.run.settled else []

    def apply(self) -> None:
        self.remember({"ours": not self.host.exists(self.name)})
        self.run.state.save()
        os.makedirs(os.path.dirname(self.name), exist_ok=True)
        self.host.must(f"generate {self.name}", self.resource["generate"], 300)

    def verify(self) -> list[Deviation]:
        unlinked = without_char_link(self.host) if self._usable() else []
        if unlinked:
            self.run.note(
                f"/dev/char has no link to {unlinked[0]}, so a systemd reload can cut containers that don't use CDI "
                "off from their GPUs. Run `nvidia-ctk system create-dev-char-symlinks --create-all` at boot."
            )
        others = self._faults_of_other_specs() if self._usable() else []
        # On a drained node those specifications are about to be rewritten, so they are no reason to roll a change back.
        if self.run.restart:
            for text in others:
                self.run.note(f"{text}.")
            others = []
        if not self._usable():
            return []
        return [*super().verify(), *map(self.deviation, others)]


def _plugin_strategies(host: Host) -> list[str]:
    """How NVIDIA's device plugin gives containers their GPUs. Empty unless it is serving."""
    pids = pids_named(host, [_PLUGIN]) if host.glob(_PLUGIN_SOCKETS) else []
    return [environment(host, pid).get("DEVICE_LIST_STRATEGY", "") for pid, _name in pids]


def _has_devices(text: str) -> bool:
    try:
        return bool(json.loads(text)["devices"])
    except (ValueError, LookupError, TypeError):
        return False


def without_char_link(host: Host) -> list[str]:
    """NVIDIA's devices that have no link in /dev/char, where systemd looks them up by their numbers."""
    numbers = {path: os.stat(host.path(path)).st_rdev for path in host.glob("/dev/nvidia[0-9]*")}
    return [path for path, n in numbers.items() if n and not host.exists(f"/dev/char/{os.major(n)}:{os.minor(n)}")]


class CdiUndo(Step):
    kind = "cdi"

    def plan(self) -> list[HostChange]:
        return [self.change("remove" if self.record.get("ours", True) else "forget")] if self.record else []

    def apply(self) -> None:
        if self.record.get("ours", True) and not self.host.not_a_file(self.name):
            self.host.remove(self.name)
        self.forget()
