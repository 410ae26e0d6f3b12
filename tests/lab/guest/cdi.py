"""The Container Device Interface: write specifications, read them, and apply them to a container.

From the CDI library as NVIDIA/nvidia-container-toolkit 5505e2f9 carries it (tags.cncf.io/container-device-interface).
"""

from __future__ import annotations

import json
import os
from pathlib import Path

from .files import Data, Refusal, put

# A later folder wins over an earlier one.
FOLDERS = ("/etc/cdi", "/var/run/cdi")


def specification(kind: str, devices: dict[str, list[str]], common: list[str], mounts: list[str]) -> Data:
    """`devices` has the device files of each name. `common` files and the `mounts` come with any of them."""

    def nodes(paths: list[str]) -> Data:
        return {"deviceNodes": [{"path": path} for path in paths]}

    options = "ro nosuid nodev rbind rprivate"
    bound = [{"hostPath": path, "containerPath": path, "options": options.split()} for path in mounts]
    return {
        "cdiVersion": "0.5.0",
        "kind": kind,
        "devices": [{"name": name, "containerEdits": nodes(paths)} for name, paths in devices.items()],
        "containerEdits": {**nodes(common), "mounts": bound},
    }


def write(output: str | None, spec: Data) -> None:
    """As JSON or YAML by the file's name, and whole or not at all."""
    if output and output.endswith(".json"):
        text = json.dumps(spec)
    else:
        import yaml

        text = yaml.safe_dump(spec, explicit_start=True, sort_keys=False)
    if output:
        put(f"{output}.{os.getpid()}.tmp", text)
        os.replace(f"{output}.{os.getpid()}.tmp", output)
    else:
        print(text, end="")


def write_cdi(output: str | None, kind: str, device_files: list[str], mounts: list[str]) -> None:
    """A specification whose devices are numbered."""
    named = {str(index): [path] for index, path in enumerate(device_files)}
    write(output, specification(kind, {**named, "all": device_files}, [], mounts))


def _read(file: Path) -> Data:
    try:
        spec = json.loads(file.read_bytes())
    except ValueError:
        import yaml

        try:
            spec = yaml.safe_load(file.read_bytes())
        except yaml.YAMLError as error:
            raise Refusal(f'failed to parse CDI Spec "{file}": {" ".join(str(error).split())}') from None
    if not isinstance(spec, dict):
        raise Refusal(f'failed to parse CDI Spec "{file}", no Spec data')
    if missing := [key for key in ("cdiVersion", "kind", "devices") if not spec.get(key)]:
        raise Refusal(f"failed to load CDI Spec {file}: invalid CDI Spec: no {missing[0]}")
    return spec


def registry() -> tuple[dict[str, tuple[Data, Data]], dict[Path, str]]:
    """Each usable device with its specification, by qualified name; and what is wrong with each other file."""
    found: dict[str, tuple[Data, Data]] = {}
    errors = {}
    for folder in FOLDERS:
        seen: dict[str, Path] = {}
        for file in sorted(path for path in Path(folder).glob("*") if path.suffix in (".json", ".yaml")):
            try:
                spec = _read(file)
            except Refusal as refusal:
                errors[file] = str(refusal)
                continue
            for device in spec["devices"]:
                name = f"{spec['kind']}={device['name']}"
                found[name] = (device, spec)
                if seen.setdefault(name, file) != file:
                    errors[file] = f'conflicting device "{name}" (specs "{file}", "{seen[name]}")'
                    del found[name]
    return found, errors


def inject(container: Data, names: list[str]) -> None:
    """Edit an OCI configuration for devices by their qualified names."""
    known, _ = registry()
    if unresolved := [name for name in names if name not in known]:
        raise Refusal(f"failed to inject CDI devices: unresolvable CDI devices {', '.join(unresolved)}")
    for spec in {id(known[name][1]): known[name][1] for name in names}.values():
        apply(container, spec.get("containerEdits", {}))
    for name in names:
        apply(container, known[name][0].get("containerEdits", {}))


def apply(container: Data, edits: Data) -> None:
    container["process"]["env"] += edits.get("env", [])
    devices = container["linux"].setdefault("devices", [])
    for node in edits.get("deviceNodes", []):
        source = node.get("hostPath", node["path"])
        if not os.path.exists(source):
            raise Refusal(f'failed to inject CDI devices: failed to stat CDI host device "{source}": no such file')
        number = os.stat(source).st_rdev
        if all(device["path"] != node["path"] for device in devices):
            devices.append({"path": node["path"], "type": "c", "major": os.major(number), "minor": os.minor(number)})
    # As in the real library, a mount or hook that is not there is left for runc to find.
    for mount in edits.get("mounts", []):
        options = mount.get("options", ["bind"])
        container["mounts"].append(
            {"source": mount["hostPath"], "destination": mount["containerPath"], "options": options}
        )
    for hook in edits.get("hooks", []):
        entry = {key: hook[key] for key in ("path", "args", "env") if key in hook}
        container.setdefault("hooks", {}).setdefault(hook["hookName"], []).append(entry)
