"""The component `watch`: accel-fleet-check, made of the collection's own health code, and its timer."""

from __future__ import annotations

import base64
import hashlib
import json
import posixpath
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils import _watch_files
from ...module_utils._host import HEADER
from ...module_utils._program import CHECK
from ...module_utils._resources import Resource

_ROOT = Path(_watch_files.__file__).parent
_PACKAGE = "accel_fleet"
_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# It is short-lived, so it spends no time on collecting garbage or on tearing the interpreter down.
_ENTRY = """import gc, os, sys

gc.disable()
from {package}._watch.check import main

status = main({settings!r})
sys.stdout.flush()
os._exit(status)
"""
_UNITS = "/etc/systemd/system"
_SERVICE = f"""[Unit]
Description=Check the accelerators
After=nvidia-persistenced.service nvidia-fabricmanager.service accel-fleet-gpu.service

[Service]
Type=oneshot
ExecStart={CHECK}
SuccessExitStatus=1 2
TimeoutStartSec=120
TimeoutStopSec=5
"""
_TIMER = """[Unit]
Description={description}

[Timer]
OnActiveSec={first}
OnUnitActiveSec={interval}
AccuracySec=1

[Install]
WantedBy=timers.target
"""


def watch_resources(settings: Mapping[str, Any], installed: str | None) -> list[Resource]:
    """`settings` go into the program. `installed` is the digest of the host's, which spares sending the same again."""
    sources = json.dumps(sources_of(settings)).encode()
    digest = hashlib.sha256(sources).hexdigest()
    writes = [settings["textfile"], _watch_files.FEATURES, _watch_files.VERDICT, _watch_files.LOCK]
    program: Resource = {"type": "program", "path": CHECK, "sha256": digest, "writes": writes}
    if digest != installed:
        program["content"] = base64.b64encode(zlib.compress(sources)).decode()
    description = f"Check the accelerators every {settings['interval']} s"
    timer = _TIMER.format(description=description, interval=settings["interval"], first=min(settings["interval"], 300))
    resources: dict[str, Resource] = {
        "check": program,
        "check_unit": {"type": "file", "path": f"{_UNITS}/accel-fleet-check.service", "content": HEADER + _SERVICE},
        "check_timer": {"type": "file", "path": f"{_UNITS}/accel-fleet-check.timer", "content": HEADER + timer},
        "watch": {"type": "service", "name": "accel-fleet-check.timer", "harmless": True, "description": description},
    }
    return [{**resource, "id": name, "component": "watch", "scope": "watch"} for name, resource in resources.items()]


def sources_of(settings: Mapping[str, Any]) -> dict[str, str]:
    """The program's files by their names: its entry, and every module that it may import."""
    found: dict[str, str] = {}
    todo = ["_watch/check.py"]
    while todo:
        name = todo.pop()
        if name in found or not (_ROOT / name).is_file():
            continue
        found[name] = (_ROOT / name).read_text()
        todo.append(posixpath.join(posixpath.dirname(name), "__init__.py"))
        for dots, module, members in _IMPORT.findall(found[name]):
            base = posixpath.normpath(posixpath.join(name, *[".."] * len(dots), *module.split(".")))
            todo += [f"{base}.py", *(posixpath.normpath(f"{base}/{each}.py") for each in re.findall(r"\w+", members))]
    entry = _ENTRY.format(package=_PACKAGE, settings=json.loads(json.dumps(settings)))
    modules = {f"{_PACKAGE}/{name}": text for name, text in sorted({"__init__.py": "", **found}.items())}
    return {"__main__.py": entry, **modules}
