"""The component `watch`: accel-fleet-check, made of the collection's own health code, and its timer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils import _watch_files
from ...module_utils._host import HEADER
from ...module_utils._program import CHECK
from ...module_utils._resources import Resource
from .programs import ProgramSources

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
    """The resources that install accel-fleet-check and its timer.

    `settings` go into the program. `installed` is the digest of the host's, which spares sending the same again.
    """
    check = ProgramSources("_watch/check.py", settings)
    writes = [settings["textfile"], _watch_files.FEATURES, _watch_files.VERDICT, _watch_files.LOCK]
    program: Resource = {"type": "program", "path": CHECK, "sha256": check.digest, "writes": writes}
    if check.digest != installed:
        program["content"] = check.packed
    description = f"Check the accelerators every {settings['interval']} s"
    timer = _TIMER.format(description=description, interval=settings["interval"], first=min(settings["interval"], 300))
    resources: dict[str, Resource] = {
        "check": program,
        "check_unit": {"type": "file", "path": f"{_UNITS}/accel-fleet-check.service", "content": HEADER + _SERVICE},
        "check_timer": {"type": "file", "path": f"{_UNITS}/accel-fleet-check.timer", "content": HEADER + timer},
        "watch": {"type": "service", "name": "accel-fleet-check.timer", "harmless": True, "description": description},
    }
    return [{**resource, "id": name, "component": "watch", "scope": "watch"} for name, resource in resources.items()]
