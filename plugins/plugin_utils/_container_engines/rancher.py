"""Add a runtime to the containerd inside k3s or RKE2.

They write containerd's configuration anew at each start, so that file is never edited.
"""

from __future__ import annotations

import json
import posixpath
import re

from ...module_utils._errors import FleetError
from ...module_utils._host import HEADER
from ...module_utils._resources import Resource
from . import toml_text
from .containerd import PLUGINS, runtime_changes, schema_version
from .request import PREFIX, RuntimeRequest
from .tables import table, within

# The runtimes whose programs they look for by themselves. No other can be their default.
_FOUND_AT_START = ("nvidia",)
_BASE = '{{ template "base" . }}\n'


def configure(request: RuntimeRequest) -> list[Resource]:
    name = request.engine["name"]
    generated = request.engine.get("config") or f"/var/lib/rancher/{name}/agent/etc/containerd/config.toml"
    templates = (f"{posixpath.dirname(generated)}/config-v3.toml.tmpl", f"{generated}.tmpl")
    template = next((path for path in templates if request.text(path)), None)
    if request.name in _FOUND_AT_START:
        return _configure_detected(request, template)
    if request.default:
        raise FleetError(
            f"{name} does not start with {request.name} as its default runtime, since it takes only those that it "
            "finds by itself. Set accel_default_runtime: false and use a RuntimeClass."
        )
    data = toml_text.parse(generated, request.text(generated))
    if not data:
        raise FleetError(f"{name} has not written {generated} yet. Start it once, then run again.")
    schema = schema_version(generated, data, None)
    template = template or templates[0 if schema >= 3 else 1]
    text = request.text(template) or _BASE
    if not _declares(text, request.name):
        # Keys of the base template can't be repeated, so only our own table is added.
        wanted = runtime_changes(request, table(data, PLUGINS[schema]), schema)
        ours = {key: value for key, value in wanted.items() if key[2:3] == (request.name,)}
        text += "\n" + toml_text.render(within(PLUGINS[schema], ours))
    return [request.resource("edit", template, text)]


def _configure_detected(request: RuntimeRequest, template: str | None) -> list[Resource]:
    """The drop-in for a runtime that k3s or RKE2 detects by itself. Refuses a template or flag that defeats it."""
    name = request.engine["name"]
    text = request.text(template) if template else _BASE
    text = re.sub(r"(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}|(?m:^\s*#[^{\n]*$)", "", text)  # Without its comments.
    if not re.search(r'template\s+"base"|\.ExtraRuntimes', text) and not _declares(text, request.name):
        raise FleetError(
            f"{template} replaces the whole of {name}'s containerd configuration and has no runtime {request.name}. "
            f"Build it on the template named base, as {name}'s documentation shows, or remove it."
        )
    names_default = rf"""template\s+"base"|\.DefaultRuntime|default_runtime_name\s*=\s*["']{request.name}["']"""
    if request.default and not re.search(names_default, text):
        raise FleetError(
            f"{template} never reads {name}'s setting default-runtime, so {request.name} would not become the default. "
            "Build it on the template named base, or set accel_default_runtime: false and use a RuntimeClass."
        )
    flag = request.engine.get("default_runtime_flag")
    if request.default and flag not in (None, request.name):
        raise FleetError(
            f"{request.engine.get('unit')} passes --default-runtime {flag}, which beats any file. "
            "Take the flag out of the unit, then run again."
        )
    folder = request.engine.get("drop_ins") or f"/etc/rancher/{name}/config.yaml.d"
    content = f"{HEADER}# {name} finds {request.binary} when it starts.\n"
    content += f"default-runtime: {json.dumps(request.name)}\n" if request.default else "{}\n"
    return [request.resource("file", f"{folder}/{PREFIX}{request.name}.yaml", content)]


def _declares(template: str, runtime: str) -> bool:
    return re.search(rf"""(?m)^\s*\[.*\.runtimes\.["']?{re.escape(runtime)}["']?\]""", template) is not None
