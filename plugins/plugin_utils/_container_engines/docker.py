"""Add a runtime to Docker, by merging it into daemon.json."""

from __future__ import annotations

from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._resources import Resource
from .._base.nested import dig
from . import json_text
from .request import RuntimeRequest
from .tables import Changes

# The flags of dockerd whose key in daemon.json has another name.
_KEYS = {
    "--add-runtime": "runtimes",
    "--feature": "features",
    "--host": "hosts",
    "-H": "hosts",
    "--storage-opt": "storage-opts",
    "--exec-opt": "exec-opts",
    "--log-opt": "log-opts",
    "--label": "labels",
    "--default-ulimit": "default-ulimits",
    "--registry-mirror": "registry-mirrors",
    "--insecure-registry": "insecure-registries",
    "-s": "storage-driver",
    "-l": "log-level",
    "-D": "debug",
}


def configure(request: RuntimeRequest) -> list[Resource]:
    if (request.engine.get("unit") or "").startswith("snap."):
        raise FleetError(
            "Docker is installed as a snap, which can't run the host's container runtimes. "
            "Install Docker from packages, or name another engine."
        )
    path = request.engine.get("config") or "/etc/docker/daemon.json"
    data = json_text.parse(path, request.text(path))
    changes: Changes = {}
    if not request.is_binary(dig(data, "runtimes", request.name, "path")):
        changes["runtimes", request.name, "path"] = request.binary
    if request.default:
        changes["default-runtime",] = request.name
    if request.cdi and (request.version or (25,)) >= (25,):
        changes["features", "cdi"] = True
    _refuse_flags(request, path, {**data, **{key[0]: None for key in changes}})

    # --validate came with 23.0.
    validate = request.check("--validate", "--config-file", path) if (request.version or ()) >= (23,) else None
    content = json_text.edit(path, request.text(path), changes)
    # A diff shows whole lines, and in a compact file ours share theirs with settings such as a proxy's password.
    rewritten = set(request.text(path).splitlines()) - set(content.splitlines())
    compact = any(line.count('":') > 1 or line.lstrip().startswith('{"') for line in rewritten)
    return [{**request.resource("edit", path, content, validate), "secret": compact}]


def _refuse_flags(request: RuntimeRequest, path: str, settings: dict[str, Any]) -> None:
    """Refuse a setting that would be both a flag of dockerd and a key in daemon.json.

    dockerd does not start with a setting in both places. One that is already in both would stop it at our restart.
    """
    for flag in request.engine.get("flags") or ():
        key = _KEYS.get(flag, flag.lstrip("-"))
        if key in settings:
            raise FleetError(
                f"{request.engine.get('unit') or 'Docker'} passes {flag} to dockerd, which does not start when {path} "
                f'also sets "{key}". Move that flag from the unit into the file, or set accel_toolkit_owner: image.'
            )
