"""Add a runtime to containerd's CRI plugin, in configuration versions 1 to 4."""

from __future__ import annotations

import posixpath
from pathlib import PurePosixPath
from typing import Any

from ...module_utils._engine.undo.tree import leaves
from ...module_utils._errors import FleetError
from ...module_utils._host import HEADER
from ...module_utils._resources import Resource
from .._base.nested import dig
from . import toml_text
from .request import PREFIX, RuntimeRequest
from .tables import Changes, Key, changed, differing, table, within

MAIN = "/etc/containerd/config.toml"
RUNC = "io.containerd.runc.v2"
PLUGINS: dict[int, Key] = {
    1: ("plugins", "cri"),
    2: ("plugins", "io.containerd.grpc.v1.cri"),
    3: ("plugins", "io.containerd.cri.v1.runtime"),
    4: ("plugins", "io.containerd.cri.v1.runtime"),
}
_FIRST_RELEASE = {1: (1, 0), 2: (1, 3), 3: (2, 0), 4: (2, 3)}
_LEGACY_SHIM = "io.containerd.runtime.v1.linux"
_CDI_ANNOTATIONS = "cdi.k8s.io/*"


def configure(request: RuntimeRequest) -> list[Resource]:
    main = request.engine.get("config") or MAIN
    documents = _load(request, main)
    schema = schema_version(main, documents[main], request.version)
    plugin = PLUGINS[schema]
    _refuse_disabled(request, main, documents[main])
    validate = request.check("--config", main, "config", "dump")
    version_key: Changes = {} if documents[main] else {("version",): schema}
    sections = {path: table(data, plugin) for path, data in documents.items() if dig(data, *plugin) is not None}

    def edit(path: str, changes: Changes) -> Resource:
        resource = request.resource("edit", path, toml_text.edit(path, request.text(path), changes), validate)
        return {**resource, **_deferral(request, differing(documents[path], changes))}

    if request.version is None and schema >= 3:
        return [edit(main, within(plugin, runtime_changes(request, _merged(sections), schema)))]
    if request.version is None or request.version < (2, 0):
        # 1.x takes the whole plugin table from the last file that has one. A drop-in of ours would mask the rest.
        target = next(reversed(sections), main)
        return [
            edit(target, {**version_key, **within(plugin, runtime_changes(request, sections.get(target, {}), schema))})
        ]

    folder = posixpath.join(posixpath.dirname(main), "conf.d")
    drop_in = f"{folder}/{PREFIX}{request.name}.toml"
    others = _merged({path: section for path, section in sections.items() if path != drop_in})
    wanted = runtime_changes(request, others, schema)
    if drop_in not in documents and not differing(others, wanted):
        return [edit(main, {})]

    imports = list(documents[main].get("imports") or [])
    if not any(_matches(main, pattern, drop_in) for pattern in imports):
        # A pattern may match nothing, while a plain name that is missing stops containerd. It is a narrow one, so
        # that it imports no other file in the folder.
        imports.append(f"{folder}/{PREFIX}*.toml")
    main_edit = edit(main, {**version_key, ("imports",): imports})
    content = HEADER + toml_text.render({("version",): schema, **within(plugin, wanted)})

    after = RuntimeRequest(
        request.engine, {**request.files, main: main_edit["content"], drop_in: content}, request.runtime
    )
    order = _load(after, main)
    for path in list(order)[list(order).index(drop_in) + 1 :]:
        clash = [key for key, value in wanted.items() if dig(order[path], *plugin, *key) not in (None, value)]
        if clash:
            raise FleetError(
                f"containerd reads {path} after {drop_in}, and it sets {'.'.join(clash[0])} otherwise. "
                "Remove that setting, then run again."
            )
    deferral = _deferral(request, differing(documents.get(drop_in, {}), within(plugin, wanted)))
    return [{**request.resource("file", drop_in, content, validate), **deferral}, main_edit]


def _deferral(request: RuntimeRequest, changes: Changes) -> Resource:
    """Return `defer` if containers work without all of these changes, so that a host in service can restart later."""
    harmless = ["container_annotations"]
    if request.cgroup_mismatch_runs:
        harmless.append("SystemdCgroup")
    return {"defer": True} if changes and all(key[-1] in harmless for key in changes) else {}


def configure_microk8s(request: RuntimeRequest) -> list[Resource]:
    """Add the runtime to MicroK8s's containerd template.

    MicroK8s fills in the template at each start, so only a restart can check it.
    """
    path = request.engine.get("config") or "/var/snap/microk8s/current/args/containerd-template.toml"
    data = toml_text.parse(path, request.text(path))
    if not data:
        raise FleetError(f"{path} is missing or empty. Install MicroK8s and start it once, then run again.")
    schema = schema_version(path, data, None)
    wanted = runtime_changes(request, table(data, PLUGINS[schema]), schema)
    changes = within(PLUGINS[schema], wanted)
    return [request.resource("edit", path, toml_text.edit(path, request.text(path), changes))]


def schema_version(path: str, data: dict[str, Any], release: tuple[int, ...] | None) -> int:
    """The configuration version of this file, checked against containerd's release.

    `containerd config dump` prints a migrated version, which must not be written to the file.
    """
    version = data.get("version", 1 if data else 2)
    if isinstance(version, bool) or not isinstance(version, int) or version not in PLUGINS:
        raise FleetError(
            f"{path} has version {version!r}, and accel.fleet knows versions 1 to 4. "
            "Correct it, or set accel_toolkit_owner: operator."
        )
    if release and release < _FIRST_RELEASE[version]:
        raise FleetError(
            f"{path} has version {version}, which containerd {'.'.join(map(str, release))} can't read. "
            "Upgrade containerd, or restore the file that it came with."
        )
    if version == 1 and release and release >= (2, 0):
        raise FleetError(
            f"{path} counts as version 1, whose CRI settings containerd 2 ignores. "
            "Rewrite it as version 2 or later (`containerd config default` prints a start), then run again."
        )
    if version == 1 and any(name.startswith("io.containerd.") for name in table(data, ("plugins",))):
        raise FleetError(
            f"{path} counts as version 1 but names its plugins as later versions do, so containerd may ignore them. "
            "Put the right version, such as `version = 2`, on its first line."
        )
    return version


def runtime_changes(request: RuntimeRequest, cri: dict[str, Any], schema: int) -> Changes:
    """The keys to set for our runtime, relative to the CRI plugin's table."""
    runtimes = table(cri, ("containerd", "runtimes"))
    ours = ("containerd", "runtimes", request.name)
    changes: Changes = {}
    if not runtimes and (request.version is None or request.version < (2, 0)):
        # In 1.x a table of runtimes replaces the built-in one, and runc would be gone.
        changes["containerd", "runtimes", "runc", "runtime_type"] = RUNC
        changes.update(_cgroup_driver(request, ("containerd", "runtimes", "runc"), {}))

    own = table(runtimes, (request.name,))
    base = own or _base_runtime(cri)
    if not own:
        changes.update(leaves(base, ours))
    changes[(*ours, "runtime_type")] = base.get("runtime_type") or RUNC
    changes.update(_program(request, ours, own, changes[(*ours, "runtime_type")]))
    if ".runc." in changes[(*ours, "runtime_type")]:
        changes.update(_cgroup_driver(request, ours, base))
    # Before 1.7 only the vendor's runtime knows CDI, and it gets a device plugin's annotations only if listed.
    if request.cdi and request.engine.get("for_kubelet") and (request.version or (1, 7)) < (1, 7):
        listed = base.get("container_annotations") or []
        changes[(*ours, "container_annotations")] = (
            listed if _CDI_ANNOTATIONS in listed else [*listed, _CDI_ANNOTATIONS]
        )

    if request.default:
        changes["containerd", "default_runtime_name"] = request.name
        # Where this old table names a type, it beats default_runtime_name.
        legacy = table(cri, ("containerd", "default_runtime"))
        if legacy.get("runtime_type") and schema < 3:
            changes.update(_program(request, ("containerd", "default_runtime"), legacy, legacy["runtime_type"]))
    # CDI came with 1.7, and is on by default from 2.0.
    on_by_default = schema >= 3 or (request.version or ()) >= (2, 0)
    if request.cdi and (request.version or (1, 7)) >= (1, 7) and ("enable_cdi" in cri or not on_by_default):
        changes["enable_cdi",] = True
    return changes


def _cgroup_driver(request: RuntimeRequest, key: Key, runtime: dict[str, Any]) -> Changes:
    """The change that gives a runtime the kubelet's cgroup driver, where that is known."""
    driver = request.engine.get("cgroup_driver")
    if not driver or bool(dig(runtime, "options", "SystemdCgroup")) == (driver == "systemd"):
        return {}
    return {(*key, "options", "SystemdCgroup"): driver == "systemd"}


def _base_runtime(cri: dict[str, Any]) -> dict[str, Any]:
    """The existing runtime whose settings ours copies, SystemdCgroup above all. Never a sandbox such as Kata."""
    if dig(cri, "systemd_cgroup"):
        return {"runtime_type": _LEGACY_SHIM}
    for name in (dig(cri, "containerd", "default_runtime_name"), "runc", "crun"):
        found = table(cri, ("containerd", "runtimes", str(name)))
        kind = str(found.get("runtime_type", ""))
        if found and (name in ("runc", "crun") or ".runc." in kind):
            return found
    return {}


def _program(request: RuntimeRequest, key: Key, current: dict[str, Any], runtime_type: str) -> Changes:
    option = "Runtime" if runtime_type == _LEGACY_SHIM else "BinaryName"
    configured = dig(current, "options", option)
    return {(*key, "options", option): configured if request.is_binary(configured) else request.binary}


def _load(request: RuntimeRequest, main: str) -> dict[str, dict[str, Any]]:
    """The main file and its imports, in the order in which containerd reads them."""
    documents: dict[str, dict[str, Any]] = {}
    todo = [main]
    for path in todo:
        if path in documents:
            continue
        documents[path] = toml_text.parse(path, request.text(path))
        imports = documents[path].get("imports", [])
        if not isinstance(imports, list) or not all(isinstance(pattern, str) for pattern in imports):
            raise FleetError(f"In {path}, imports is not a list of paths. Mend the file, then run again.")
        present = sorted(name for name, text in request.files.items() if text is not None)
        todo.extend(name for pattern in imports for name in present if _matches(path, pattern, name))
    return documents


def _matches(parent: str, pattern: str, path: str) -> bool:
    return PurePosixPath(path).match(posixpath.normpath(posixpath.join(posixpath.dirname(parent), pattern)))


def _merged(sections: dict[str, dict[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for path, section in sections.items():
        try:
            result = changed(result, dict(leaves(section)))
        except TypeError as error:
            raise FleetError(f"{path} makes a table of {error}, which is a value elsewhere. Mend the file.") from None
    return result


def _refuse_disabled(request: RuntimeRequest, path: str, data: dict[str, Any]) -> None:
    disabled = data.get("disabled_plugins") or []
    if request.engine.get("for_kubelet") and any(plugin[1] in disabled for plugin in PLUGINS.values()):
        raise FleetError(
            f"{path} disables the CRI plugin, so the kubelet can't use this containerd. "
            "Take it out of disabled_plugins, or name the right engine."
        )
