"""Check that the container engine has the vendor's runtime, by asking the engine and not by reading what we wrote."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._facts.daemons import environment
from . import cri, effects, systemd
from .step import RESTART, Deviation, HostChange, Order, Step
from .toml_lines import settings

# These distributions write containerd's configuration from a template at each start.
_TEMPLATED = ("k3s", "rke2", "microk8s")
# The shims that come with containerd.
_OWN_SHIMS = ("", "io.containerd.runc.v2", "io.containerd.runtime.v1.linux")


@dataclass
class Runtimes:
    """What an engine has registered. The maps are by runtime, and `source` is for messages."""

    source: str
    default: str = "runc"
    programs: dict[str, str] = field(default_factory=dict)
    cgroup_drivers: dict[str, str] = field(default_factory=dict)
    shims: dict[str, str] = field(default_factory=dict)


class RuntimeFault(NamedTuple):
    """Why a runtime can't start a container, or starts it wrongly."""

    text: str
    stops_gpu_pods: bool


def of_containerd(source: str, text: str) -> Runtimes:
    found = Runtimes(source)
    for key, value in settings(text).items():
        if key[2:] == ("containerd", "default_runtime_name"):
            found.default = value
        elif key[2:4] == ("containerd", "runtimes") and len(key) > 5:
            name, setting = key[4], key[5:]
            found.programs.setdefault(name, "")
            if setting in (("options", "BinaryName"), ("options", "Runtime")):
                found.programs[name] = value
            elif setting == ("options", "SystemdCgroup"):
                found.cgroup_drivers[name] = "systemd" if value == "true" else "cgroupfs"
            elif setting == ("runtime_path",) and value:
                found.shims[name] = value
            elif setting == ("runtime_type",):
                found.shims.setdefault(name, value)
                if ".runc." in value:
                    found.cgroup_drivers.setdefault(name, "cgroupfs")
    return found


def of_running_containerd(source: str, config: dict[str, Any]) -> Runtimes:
    found = Runtimes(source, config["containerd"]["defaultRuntimeName"])
    for name, runtime in config["containerd"]["runtimes"].items():
        options = runtime.get("options") or {}
        found.programs[name] = options.get("BinaryName") or options.get("Runtime") or ""
        found.shims[name] = runtime.get("runtimePath") or runtime["runtimeType"]
        if ".runc." in runtime["runtimeType"] or "SystemdCgroup" in options:
            found.cgroup_drivers[name] = "systemd" if options.get("SystemdCgroup") else "cgroupfs"
    return found


class RuntimeProbe(Step):
    """Checks that our runtime is registered, is the default if it should be, and that each runtime's program exists.

    A fault of a runtime that is neither ours nor the default stops only those who ask for it, so it is a note. A
    containerd that runs with a fault which its files no longer have is owed a restart.
    """

    kind = "probe"
    # After the files are written, and before the restarts.
    order = Order.SERVICES

    @property
    def unit(self) -> str:
        """The engine's systemd unit. Empty for an engine without a daemon."""
        return self.resource.get("unit") or ""

    def plan(self) -> list[HostChange]:
        if self._restart_is_due() or not self._running_problems(self._running_config()):
            return []
        text = "restart, since it runs with an earlier configuration that starts no GPU pod"
        return [HostChange(self.component, "service", self.unit, text, RESTART)]

    def apply(self) -> None:
        effects.owe_restart(self.run, self.component, self.unit, {})
        self.run.state.save()

    def verify(self) -> list[Deviation]:
        ours, binary = self.resource["runtime"], self.resource["binary"]
        problems = []
        if self.host.live and not self.host.which(binary):
            problems.append(
                f"The runtime {ours} is registered as {binary}, which does not exist or can't be run. "
                "Reinstall its package"
            )
        if engine := self._read_back():
            faults = self._faults(engine)
            problems += self._problems(engine, faults)
            for fault in faults:
                if not fault.stops_gpu_pods:
                    self.run.note(f"{fault.text}.")
        # No answer is kept from the plan, since containerd may have been restarted since then.
        running = self._running_config()
        if not running:
            self._note_if_stopped()
            problems += self._dead_plugin()
        elif not self._restart_is_due():
            problems += self._running_problems(running)
        return [self.deviation(text) for text in problems]

    def _note_if_stopped(self) -> None:
        """A note and no problem, since the site may have stopped it, or may start it late in the boot."""
        if not self.unit or self.resource.get("engine") == "docker":  # Docker's socket starts it on demand.
            return
        unit = systemd.show(self.host, self.unit)
        if unit.get("LoadState") != "not-found" and unit.get("ActiveState") in ("inactive", "failed"):
            self.run.note(f"{self.unit} does not run, so no container can start. Only its files are verified.")

    def _dead_plugin(self) -> list[str]:
        """Report a containerd that gives no configuration because its CRI plugin did not load.

        The restart is left to the user: without the CRI no pod can end, so the node could not be drained first.
        """
        if not self._serves_kubelet() or "error" not in cri.plugin_states(self.host):
            return []
        unit = self.unit
        return [
            f"containerd's CRI plugin did not load, so no pod can start or be drained. `journalctl -u {unit}` says "
            f"why. Once {self.resource['config']} is mended, as this run may have done, restart {unit}; running "
            "containers stay up"
        ]

    def _serves_kubelet(self) -> bool:
        return bool(self.host.live and self.resource.get("engine") == "containerd" and self.resource.get("socket"))

    def _restart_is_due(self) -> bool:
        return effects.restart_is_due(self.run, self.unit)

    def _running_config(self) -> dict[str, Any] | None:
        """Ask the kubelet's containerd for its configuration. None where there is none, or it gives no answer."""
        if not self._serves_kubelet():
            return None
        return cri.running_config(self.host.path(str(self.resource["socket"]).partition("://")[2]))

    def _problems(self, engine: Runtimes, faults: list[RuntimeFault]) -> list[str]:
        """What keeps GPU pods from starting."""
        problems = self._registration_problems(engine)
        return problems + [fault.text for fault in faults if fault.stops_gpu_pods]

    def _running_problems(self, config: dict[str, Any] | None) -> list[str]:
        """The faults that the running containerd's configuration has, and its files do not."""
        if not config or not config.get("containerd", {}).get("runtimes"):
            return []
        running = of_running_containerd(f"what the running {self.unit} has read", config)
        problems = self._problems(running, self._faults(running))
        on_disk = self._read_back() if problems else None
        return problems if on_disk and not self._problems(on_disk, self._faults(on_disk)) else []

    def _read_back(self) -> Runtimes | None:
        """The runtimes that the engine's configuration gives it.

        None where the engine has not read our files yet, or can't be asked.
        """
        engine, unit, config = self.resource.get("engine"), self.unit, self.resource.get("config")
        if not self.host.live or not unit or not config:
            return None
        program = self.resource.get("program")
        if engine == "containerd" and program:
            dump = self.host.ask(program, "--config", config, "config", "dump")
            return of_containerd(config, dump.out) if dump.ok else None
        if unit in self.run.state.restarts or not systemd.active(systemd.show(self.host, unit)):
            return None
        if engine in _TEMPLATED:
            generated = config.replace("-template.toml", ".toml")
            text = self.host.value(generated)
            return of_containerd(f"{generated}, which {engine} makes from its template", text) if text else None
        return self._of_docker(config) if engine == "docker" else None

    def _of_docker(self, config: str) -> Runtimes | None:
        # Root's own context may name another machine's Docker.
        answer = self.host.ask("docker", "--context", "default", "info", "--format", "{{json .}}")
        with contextlib.suppress(ValueError, LookupError, AttributeError):
            info = json.loads(answer.out)
            programs = {name: runtime.get("path", "") for name, runtime in info["Runtimes"].items()}
            return Runtimes(f"{config}, as dockerd read it", info["DefaultRuntime"], programs)
        return None

    def _registration_problems(self, engine: Runtimes) -> list[str]:
        ours, unit = self.resource["runtime"], self.unit
        if ours not in engine.programs:
            return [f"The engine has no runtime {ours}. See {engine.source}, and restart {unit}"]
        if self.resource["default"] and engine.default != ours:
            return [
                f"The engine's default runtime is {engine.default}, not {ours}. See {engine.source}, and restart "
                f"{unit}; or set accel_default_runtime: false and use a RuntimeClass"
            ]
        return []

    def _has_shim(self, shim: str) -> bool:
        """Whether containerd finds the program for a runtime's type or path. Distributions hide theirs elsewhere."""
        if self.resource["engine"] != "containerd" or shim in _OWN_SHIMS:
            return True
        if shim.startswith("/"):
            return bool(self.host.which(shim))
        program = "-".join(["containerd-shim", *shim.split(".")[-2:]])
        daemon = environment(self.host, systemd.show(self.host, self.unit).get("MainPID", "0"))
        beside = os.path.dirname(self.resource["program"] or "")
        folders = [*daemon.get("PATH", "").split(":"), beside, "/opt/containerd/bin"]
        return any(map(self.host.which, [program, *(f"{folder}/{program}" for folder in folders)]))

    def _faults(self, engine: Runtimes) -> list[RuntimeFault]:
        """The faults of all runtimes. A program with a bare name is looked up on the engine's own path."""
        used = (self.resource["runtime"], engine.default)
        remedy = f"Correct {engine.source}"
        faults = [
            RuntimeFault(f"The runtime {name} is registered as {path}, which does not exist. {remedy}", name in used)
            for name, path in engine.programs.items()
            if path.startswith("/") and path != self.resource["binary"] and not self.host.which(path)
        ]
        faults += [
            RuntimeFault(f"The runtime {name} needs the shim {shim}, which is not installed. {remedy}", name in used)
            for name, shim in engine.shims.items()
            if not self._has_shim(shim)
        ]
        kubelet = self.resource.get("cgroup_driver")
        if not kubelet:
            return faults
        for name, driver in engine.cgroup_drivers.items():
            text = (
                f"The runtime {name} has the cgroup driver {driver}, and the kubelet has {kubelet}. "
                f"Set its SystemdCgroup to {str(kubelet == 'systemd').lower()} in {engine.source}"
            )
            if driver != kubelet:
                faults.append(RuntimeFault(text, name in used and not self.resource.get("mismatch_runs")))
        return faults
