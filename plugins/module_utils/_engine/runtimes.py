"""Proof that the container engine has the vendor's runtime, read back from the engine and not from what we wrote."""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass, field

from . import systemd
from .step import Finding, Order, Step
from .toml_lines import settings

# They write containerd's configuration from a template at each start.
_TEMPLATED = ("k3s", "rke2", "microk8s")


@dataclass
class Runtimes:
    """What an engine has registered. `programs` and `cgroup_drivers` are by runtime; `source` is for messages."""

    source: str
    default: str = "runc"
    programs: dict[str, str] = field(default_factory=dict)
    cgroup_drivers: dict[str, str] = field(default_factory=dict)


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
            elif setting == ("runtime_type",) and ".runc." in value:
                found.cgroup_drivers.setdefault(name, "cgroupfs")
    return found


class RuntimeProbe(Step):
    """Our runtime is registered, is the default if it should be, and each runtime's program exists.

    A fault of a runtime that is neither ours nor the default stops only those who ask for it, so it is a note.
    """

    kind = "probe"
    order = Order.PROBES

    def verify(self) -> list[Finding]:
        ours, binary = self.resource["runtime"], self.resource["binary"]
        problems = []
        if self.host.live and not self.host.which(binary):
            problems.append(
                f"The runtime {ours} is registered as {binary}, which does not exist. Reinstall its package"
            )
        if engine := self._read_back():
            problems += self._about_ours(engine)
            for name, text in self._faults(engine):
                if name in (ours, engine.default):
                    problems.append(text)
                else:
                    self.run.note(f"{text}.")
        return [self.finding(text) for text in problems]

    def _read_back(self) -> Runtimes | None:
        """None where the engine has not read our files yet, or can't be asked."""
        engine, unit, config = (self.resource.get(key) for key in ("engine", "unit", "config"))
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

    def _about_ours(self, engine: Runtimes) -> list[str]:
        ours, unit = self.resource["runtime"], self.resource["unit"]
        if ours not in engine.programs:
            return [f"The engine has no runtime {ours}. See {engine.source}, and restart {unit}"]
        if self.resource["default"] and engine.default != ours:
            return [
                f"The engine's default runtime is {engine.default}, not {ours}. See {engine.source}, and restart "
                f"{unit}; or set accel_default_runtime: false and use a RuntimeClass"
            ]
        return []

    def _faults(self, engine: Runtimes) -> list[tuple[str, str]]:
        """Each runtime that can't start a container, and why. A bare name is looked up on the engine's own path."""
        faults = [
            (name, f"The runtime {name} is registered as {path}, which does not exist. Correct {engine.source}")
            for name, path in engine.programs.items()
            if path.startswith("/") and path != self.resource["binary"] and not self.host.which(path)
        ]
        kubelet = self.resource.get("cgroup_driver")
        for name, driver in engine.cgroup_drivers.items() if kubelet else ():
            text = (
                f"The runtime {name} has the cgroup driver {driver}, and the kubelet has {kubelet}. "
                f"Set its SystemdCgroup to {str(kubelet == 'systemd').lower()} in {engine.source}"
            )
            if driver != kubelet and self.resource.get("mismatch_runs"):
                self.run.note(f"{text}.")
            elif driver != kubelet:
                faults.append((name, text))
        return faults
