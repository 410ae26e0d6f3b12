"""Have a host collect its evidence, and keep a copy in the report's folder."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ...module_utils._health.findings import Finding
from ...module_utils._host import Host
from ...module_utils._remedy import evidence as archives
from .._base.nested import plain
from .._base.task import Task
from .._config.health import Reporting


def on_host(
    task: Task, health: Mapping[str, Any], faults: Sequence[Finding], summary: str, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Run the module accel_evidence. `options` may have a `key` that tells two like faults of one boot apart."""
    key = key_of(health["ansible_facts"]["accel"]["boot_id"], faults, options.get("key"))
    files = {"summary.md": summary, "health.json": json.dumps(plain(health), indent=1)}
    return task.call_module("accel.fleet.accel_evidence", {**options, "key": key, "files": files})


def key_of(boot_id: str, faults: Sequence[Finding], more: object) -> str:
    told = [boot_id, sorted({(item["check"], item["device"]) for item in faults}), more]
    return hashlib.sha256(json.dumps(told).encode()).hexdigest()[:8]


class Folder:
    """One node's folder on the controller. Only its owner may read it."""

    def __init__(self, task: Task, name: str) -> None:
        self.task, self.files = task, Host()
        self.top = os.path.join(Reporting(task.variable).report_dir, "evidence")
        self.path = os.path.join(self.top, quote(name, safe=""))

    def fetch(self, path: str) -> bool:
        """Copy an archive from the host, unless it is here."""
        name = os.path.basename(path).removesuffix(".tar.gz")
        if archives.find(self.files, self.path, name.rpartition("-")[2]):
            return False
        self._keep(name, base64.b64decode(self.task.call_module("ansible.builtin.slurp", {"src": path})["content"]))
        return True

    def pack(self, key: str, parts: Mapping[str, str]) -> bool:
        """Make an archive of what the controller has, unless it is here."""
        if archives.find(self.files, self.path, key):
            return False
        collection, name = archives.Collection(self.files, 0, 64 << 20), archives.new_name(key)
        for part, text in parts.items():
            collection.add(part, text.encode())
        self._keep(name, collection.packed(name))
        return True

    def write(self, name: str, text: str) -> None:
        self._make()
        self.files.write(os.path.join(self.path, name), text.encode(), 0o600)

    def summary(self) -> str:
        return self.files.value(os.path.join(self.path, "summary.md"))

    def machine(self) -> dict[str, Any]:
        """What tells the machine from others, as it was last seen. Empty if this controller has never seen it fail."""
        try:
            return dict(json.loads(self.files.value(os.path.join(self.path, "machine.json"))))
        except (ValueError, TypeError):
            return {}

    def _keep(self, name: str, data: bytes) -> None:
        self._make()
        archives.keep(self.files, self.path, name, data)

    def _make(self) -> None:
        for folder in (self.top, self.path):
            os.makedirs(folder, 0o700, exist_ok=True)
