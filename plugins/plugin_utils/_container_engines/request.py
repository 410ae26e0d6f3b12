"""The input of every container engine's `configure`, and the resources that it returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._facts.shapes import ContainerEngine
from ...module_utils._resources import Resource
from ...module_utils._versions import numbers

# Sorts after the 99-* files of vendors' tools, so that ours is read last.
PREFIX = "zz-accel-fleet-"


@dataclass(frozen=True)
class RuntimeRequest:
    engine: ContainerEngine
    files: Mapping[str, str | None]
    runtime: Resource

    @property
    def name(self) -> str:
        return self.runtime["name"]

    @property
    def binary(self) -> str:
        return self.runtime["binary"]

    @property
    def default(self) -> bool:
        return bool(self.runtime.get("default"))

    @property
    def cdi(self) -> bool:
        return bool(self.runtime.get("cdi"))

    @property
    def version(self) -> tuple[int, ...] | None:
        """The engine's major and minor version, where it is known."""
        return numbers(self.engine.get("version") or "")[:2] or None

    @property
    def cgroup_mismatch_runs(self) -> bool:
        """Whether pods run although their runtime's cgroup driver is not the kubelet's.

        They do only on cgroup v1, with a kubelet that uses systemd.
        """
        return bool(self.engine.get("cgroup_v1")) and self.engine.get("cgroup_driver") == "systemd"

    def text(self, path: str) -> str:
        return self.files.get(path) or ""

    def is_binary(self, configured: Any) -> bool:
        """Whether a configured program is the runtime's binary, by its path or its bare name.

        A bare name is looked up on the path and finds the same program. Respelling it would cost a restart.
        """
        return configured in (self.binary, self.binary.rpartition("/")[2])

    def check(self, *arguments: str) -> list[str] | None:
        """The command with which the engine validates its own files, or None if its program is not known."""
        program = self.engine.get("binary")
        return [program, *arguments] if program else None

    def resource(self, kind: str, path: str, content: str, validate: list[str] | None = None) -> Resource:
        return {
            "type": kind,
            "path": path,
            "content": content,
            "restart": self.engine.get("unit"),
            "validate": validate,
        }
