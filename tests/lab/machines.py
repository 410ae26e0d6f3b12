"""Lab files, and the machines that their few lines of data stand for."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from . import rails, slurm, tools
from .errors import LabError
from .switch import node_address

HERE = Path(__file__).parent
DEFAULT_LAB = HERE / "labs" / "default.yml"
MAX_SLOTS = 12
MAX_MACHINES = 250


@functools.cache
def table(name: str) -> dict[str, Any]:
    return yaml.safe_load((HERE / "data" / f"{name}.yml").read_text())


def check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,48}[a-z0-9])?", name):
        raise LabError(f"{name!r} can't name a {what}. Use up to 50 lower-case letters, digits and inner hyphens.")
    return name


def _known(what: str, names: Iterable[object], known: Iterable[str]) -> None:
    for name in names:
        if name not in list(known):
            raise LabError(f"Unknown {what} {name!r}. Known: {', '.join(sorted(known)) or 'none'}.")


def _mapping(what: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise LabError(f"{what} must be a mapping, not {value!r}.")
    return {str(key): item for key, item in (value or {}).items()}


def machine(name: str, /, **given: Any) -> dict[str, Any]:
    """The full description of one machine: its type's data with `given` on top."""
    hardware, kind = table("machines"), given.pop("type", "cpu")
    _known(f"type of machine {check_name('machine', name)}", [kind], hardware["types"])
    _known(f"key of machine {name}", given, hardware["defaults"])
    for key, value in given.items():
        wanted = type(hardware["defaults"][key])
        if wanted is not type(None) and type(value) is not wanted:
            raise LabError(f"{key} of machine {name} must be of type {wanted.__name__}, not {value!r}.")
    found = copy.deepcopy({**hardware["defaults"], **hardware["types"][kind], **given, "name": name})
    _known(f"os of machine {name}", [found["os"]], table("systems"))
    _known(f"network of machine {name}", filter(None, [found["network"]]), rails.PACKAGES)
    _known(f"tool of machine {name}", found["tools"], tools.PACKAGES)
    found["os"] = {"name": found["os"], **copy.deepcopy(table("systems")[found["os"]])}
    for part in ("gpu", "nic"):
        if not 0 <= found[f"{part}s"] <= MAX_SLOTS:
            raise LabError(f"{part}s of machine {name} must be from 0 to {MAX_SLOTS}.")
        if found[part] or found[f"{part}s"]:
            _known(f"{part} of machine {name}", [found[part]], hardware[f"{part}s"])
            found[part] = {"model": found[part], **hardware[f"{part}s"][found[part]]}
    found["gpu_slots"] = list(range(found.pop("gpus")))
    slots = [str(slot) for slot in found["gpu_slots"]]
    _known(f"GPU slot of machine {name}", map(str, [*found["other_gpus"], *found["vfio"]]), slots)
    _known(f"gpu of machine {name}", found["other_gpus"].values(), hardware["gpus"])
    found["other_gpus"] = {
        str(slot): {"model": model, **hardware["gpus"][model]} for slot, model in found["other_gpus"].items()
    }
    found["system_uuid"] = str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}.lab.invalid"))
    return found


@dataclass(frozen=True)
class Layout:
    """What a lab file says."""

    machines: dict[str, dict[str, Any]]
    clusters: dict[str, dict[str, Any]]
    vars: dict[str, Any]
    withdrawn: list[str]

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any]) -> Layout:
        data: object = source
        if not isinstance(source, Mapping):
            try:
                data = yaml.safe_load(Path(source).read_bytes())
            except (OSError, yaml.YAMLError) as error:
                raise LabError(f"Could not read the lab file {source}: {error}") from error
        data = _mapping("A lab file", data)
        _known("key of a lab file", data, ["machines", "clusters", "vars", "withdrawn"])
        clusters = {
            check_name("cluster", name): _mapping(f"Cluster {name}", options)
            for name, options in _mapping("clusters", data.get("clusters")).items()
        }
        for name, options in clusters.items():
            from .cluster import LabCluster

            _known(f"option of cluster {name}", options, list(inspect.signature(LabCluster.up).parameters)[1:])
        machines = {
            name: machine(name, **_mapping(f"Machine {name}", given))
            for name, given in _mapping("machines", data.get("machines")).items()
        }
        if len(machines) > MAX_MACHINES:
            raise LabError(f"A lab holds up to {MAX_MACHINES} machines. For more, give a cluster synthetic nodes.")
        for number, found in enumerate(machines.values(), 1):
            found["address"] = node_address(number)
        slurm.check(machines)
        _known("cluster", [found["cluster"] for found in machines.values() if found["cluster"]], clusters)
        if not machines and not clusters:
            raise LabError("The lab file names no machine and no cluster.")
        if both := machines.keys() & clusters.keys():
            raise LabError(f"{min(both)} names both a machine and a cluster. Rename one.")
        withdrawn = data.get("withdrawn") or []
        withdrawn = [withdrawn] if isinstance(withdrawn, str) else list(withdrawn)
        return cls(machines, clusters, _mapping("vars", data.get("vars")), withdrawn)
