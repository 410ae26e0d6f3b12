"""Add a runtime to CRI-O, in a drop-in file of our own."""

from __future__ import annotations

import posixpath
from typing import Any

from ...module_utils._engine.undo.tree import leaves
from ...module_utils._errors import FleetError
from ...module_utils._host import HEADER
from ...module_utils._resources import Resource
from .._base.nested import dig
from . import toml_text
from .request import PREFIX, RuntimeRequest
from .tables import Changes, table

_RUNTIMES = ("crio", "runtime", "runtimes")
_DEFAULT = ("crio", "runtime", "default_runtime")


def configure(request: RuntimeRequest) -> list[Resource]:
    main = request.engine.get("config") or "/etc/crio/crio.conf"
    folder = (request.engine.get("drop_ins") or "/etc/crio/crio.conf.d").rstrip("/")
    name = request.runtime.get("crio_name") or request.name
    drop_in = f"{folder}/{PREFIX}{name}.conf"

    runtimes: dict[str, Any] = {}
    default = None
    for path in (main, *sorted(path for path in request.files if posixpath.dirname(path) == folder)):
        if path == drop_in:
            continue
        data = toml_text.parse(path, request.text(path))
        overrides = name in table(data, _RUNTIMES) or (request.default and dig(data, *_DEFAULT) not in (None, name))
        if overrides and path != main and path > drop_in:
            raise FleetError(
                f"CRI-O reads {path} after {drop_in}, and it sets the runtime {name} or the default runtime. "
                "Remove that setting, then run again."
            )
        # A later file replaces a runtime's whole table.
        runtimes.update(table(data, _RUNTIMES))
        default = dig(data, *_DEFAULT) or default

    # The monitor's path and the allowed annotations carry over, but not from a sandbox such as Kata.
    candidates = (table(runtimes, (str(candidate),)) for candidate in (name, default, "runc", "crun"))
    base = next((found for found in candidates if found and found.get("runtime_type", "oci") in ("", "oci")), {})
    settings = {**base, "runtime_path": request.binary, "runtime_type": "oci"}
    if request.runtime.get("crio_monitor_env"):
        settings["monitor_env"] = list(request.runtime["crio_monitor_env"])
    changes: Changes = dict(leaves(settings, (*_RUNTIMES, name)))
    if request.default:
        changes[_DEFAULT] = name
    arguments = ["--config-dir", folder]
    if request.text(main):
        arguments += ["--config", main]
    validate = request.check(*arguments, "config")
    return [request.resource("file", drop_in, HEADER + toml_text.render(changes), validate)]
