"""A recipe: the wanted state of one machine, as a pure function of its facts and the user's settings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, cast

from ...module_utils._errors import FleetError
from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.shapes import Facts
from ...module_utils._host import HEADER, sha256
from ...module_utils._resources import Resource
from .._config.settings import Settings
from .._container_engines import toml_text
from .._container_engines.configure import engine_probe, engine_resources
from . import hardware, layers, traits
from .gpus import resolve_gpus
from .rails import RailRecipe, resolve_rails

COMPONENTS = ("kernel", "shared", "rdma", "driver", "runtime", "tuning", "rails", "gpu", "watch", "slurm")
_CHOICES = (
    "vendor", "model", "system", "release", "service", "intent", "delivery", "branch", "driver_version",
    "driver_source", "driver_module", "driver_build", "rdma_stack", "rdma_version", "gpudirect", "engine", "profile",
)  # fmt: skip
_STACK_SETTINGS = (
    "driver_version", "driver_source", "driver_module", "driver_build", "gaudi_version", "amd_version", "rdma_stack",
    "rdma_version", "vgpu_driver",
)  # fmt: skip
_SYSTEM = ("packages", "boot", "update_grub", "initramfs")
_UNITS_KB = {"K": 1, "M": 1024, "G": 1024 * 1024}


class Recipe(TypedDict):
    """A host's desired state. schema.yml describes each type of resource."""

    resources: list[Resource]
    scopes: list[str]  # Where whatever was done earlier and is no longer wanted is undone.
    owners: dict[str, str]
    notes: list[str]
    caveat: str  # What the host's row says even when it is verified.
    unconfirmed: list[str]
    choices: dict[str, Any]
    origins: dict[str, str]  # The layer that each value comes from.
    system: dict[str, Any]


def resolve(
    facts: Facts,
    settings: Settings,
    files: Mapping[str, str | None] | None = None,
    components: Iterable[str] = COMPONENTS,
    recorded_owners: Mapping[str, str] | None = None,
    host: str | None = None,
) -> Recipe:
    """The recipe for a machine.

    `files` are the engine's configuration; without them its resource stays abstract. `host` is its name in the
    inventory, by default its own. A refusal is a FleetError.
    """
    if not facts["accelerators"]:
        return {**_empty(), "notes": hardware.left_alone_notes(facts)}
    wanted = [component for component in COMPONENTS if component in components]
    owners = traits.owners(facts, settings, recorded_owners or {})
    if not own_devices(facts)["accelerators"]:
        return _untouched(facts, settings, owners)
    stack = [*layers.built_in(), *_user_layers(settings)]
    known, origins = _traits(facts, settings, owners, stack, wanted)
    merged: dict[str, Any] = {}
    notes, unconfirmed = hardware.left_alone_notes(facts), []
    for layer in stack:
        if layer.get("component", "shared") not in (*wanted, "shared") or not layers.applies(layer, known):
            continue
        if "refuse" in layer:
            raise FleetError(" ".join(layers.fill(layer["refuse"], known).split()))
        if "unconfirmed" in layer:
            unconfirmed.append(layer["unconfirmed"])
        if "note" in layer:
            notes.append(" ".join(layers.fill(layer["note"], known).split()))
        resources = (
            layer.get("resources", {}) if layer.get("literal") else layers.fill(layer.get("resources", {}), known)
        )
        for name, resource in resources.items():
            owned = {"component": layer["component"], **resource} if resource and name not in merged else resource
            layers.merge(merged, {name: owned}, origins, layer["name"])
    for name, resource in merged.items() if settings.layers else []:
        layers.validate(resource, "resource", f"With accel_layers, the resource {name}")
    finished = [_finish(name, resource, known, settings.mirror, notes) for name, resource in merged.items()]
    scopes = _scopes(wanted, owners, known)
    if files is not None:
        finished = [new for resource in finished for new in _with_engine(resource, facts, files)]
    rails = RailRecipe()
    if "rails" in wanted:
        rails = resolve_rails(facts, settings, host or facts.get("hostname") or "", owners, finished)
    notes += rails.notes
    gpus, unset = resolve_gpus(facts, settings, owners) if "gpu" in wanted else ([], "")
    return {
        "resources": sorted(
            finished + rails.resources + gpus, key=lambda resource: COMPONENTS.index(resource["component"])
        ),
        "scopes": [scope for scope in scopes if scope != "rails" or rails.in_scope],
        "caveat": "; ".join(filter(None, [rails.caveat, unset])),
        "owners": owners,
        "notes": notes + [f"Not confirmed from the vendor's own sources: {what}." for what in unconfirmed],
        "unconfirmed": unconfirmed,
        "choices": {name: known.get(name) for name in _CHOICES},
        "origins": origins,
        "system": {name: known.get(name) for name in _SYSTEM},
    }


def resolve_removal(facts: Facts, settings: Settings, components: Iterable[str] = COMPONENTS) -> Recipe:
    """A recipe that wants nothing, so that all that we did is undone. It refuses nothing, and needs no hardware."""
    known = traits.of_system(facts)
    layers.choose(layers.built_in(), known, ())
    return {
        **_empty(),
        "owners": traits.owners(facts, settings, {}) if facts["accelerators"] else _empty()["owners"],
        "scopes": [] if facts["os"]["immutable"] else [f"{component}/" for component in components],
        "system": {name: known.get(name) for name in _SYSTEM},
    }


def resolve_rollback(
    facts: Facts, settings: Settings, components: Iterable[str], recorded_owners: Mapping[str, str]
) -> Recipe:
    """The recipe of a rollback, whose resources are in the host's state file.

    Its owners and choices tell what is installed now, since the variables may still ask for what is being undone.
    """
    removal = resolve_removal(facts, settings, components)
    if not facts["accelerators"]:
        return removal
    # Nothing on a host shows that a component is the image's.
    asked = {f"{name}_owner": getattr(settings, f"{name}_owner") for name in traits.COMPONENTS}
    unasked = {name: getattr(Settings(), name) for name in _STACK_SETTINGS}
    observed = settings.replace(**unasked, **{name: "auto" for name, owner in asked.items() if owner != "image"})
    owners = traits.owners(facts, observed, recorded_owners)
    if not own_devices(facts)["accelerators"]:
        return {**removal, "owners": owners, "choices": _untouched(facts, observed, owners)["choices"]}
    known = _traits(facts, observed, owners, [*layers.built_in(), *_user_layers(observed)], list(COMPONENTS))[0]
    return {**removal, "owners": owners, "choices": {name: known.get(name) for name in _CHOICES}}


def summary(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """What a recipe has settled on, as the node modules return it."""
    choices = recipe["choices"]
    return {
        "owners": recipe["owners"],
        "choices": choices,
        "caveat": recipe["caveat"],
        "manages_rails": not {"rails", "rails/"}.isdisjoint(recipe["scopes"]),
        "gpudirect": choices.get("gpudirect") not in (None, "none"),
        "rdma_stack": choices.get("rdma_stack") if choices.get("rdma_stack") != "none" else None,
    }


def _empty() -> Recipe:
    return {
        "resources": [],
        "scopes": [],
        "owners": dict.fromkeys(traits.COMPONENTS, "none"),
        "notes": [],
        "caveat": "",
        "unconfirmed": [],
        "choices": {},
        "origins": {},
        "system": {},
    }


def _untouched(facts: Facts, settings: Settings, owners: dict[str, str]) -> Recipe:
    """The recipe of a host whose accelerators are all left alone. Guests may give them back, so its owners stand."""
    known = traits.of_system(facts)
    layers.choose(layers.built_in(), known, ())
    delivery = known["delivery"] if settings.delivery == "auto" else settings.delivery
    notes = [*hardware.left_alone_notes(facts), "This host has no accelerator of its own, so nothing on it is changed."]
    return {**_empty(), "owners": owners, "choices": {"delivery": delivery}, "notes": notes}


def _traits(
    facts: Facts,
    settings: Settings,
    owners: Mapping[str, str],
    stack: list[layers.Layer],
    wanted: list[str],
) -> tuple[dict[str, Any], dict[str, str]]:
    """All traits, and the origin of each choice.

    The user's choices beat what is installed, and that beats the data's defaults.
    """
    machine = traits.of_machine(facts)
    chosen = traits.of_settings(settings, machine)
    found, kept = traits.of_stack(facts, chosen, machine["vendor"])
    roles = {f"{name}_owner": owner for name, owner in owners.items()}
    known = {**machine, **found, **kept, **chosen, **roles, **traits.of_vgpu(settings, found), "components": wanted}
    own: dict[str, str] = {}
    if choosers := [layer for layer in stack[len(layers.built_in()) :] if "set" in layer]:
        # The user's layers test what the data would choose without them. The data then follows from what they set.
        trial = dict(known)
        layers.choose(layers.built_in(), trial, {*kept, *chosen, *roles})
        own = layers.choose(choosers, trial, chosen)
        known.update({name: trial[name] for name in own})
    origins = layers.choose(layers.built_in(), known, {*kept, *chosen, *roles, *own})
    fixed = {**dict.fromkeys(kept, "installed"), **{name: f"accel_{name}" for name in chosen if name in _CHOICES}}
    return known, {f"choices.{name}": layer for name, layer in {**origins, **fixed, **own}.items() if name in _CHOICES}


def _user_layers(settings: Settings) -> list[layers.Layer]:
    own = []
    for number, layer in enumerate(settings.layers or []):
        layers.validate(layer, "layer", f"accel_layers[{number}]")
        own.append({"component": "tuning", **layer, "name": f"accel_layers: {layer.get('name', number)}"})
    resources: dict[str, Any] = {}
    if settings.sysctls:
        resources["tuning"] = {"type": "sysctl", "settings": settings.sysctls}
    if isinstance(settings.kernel_arguments, list):
        resources["boot"] = {
            "type": "kernel_arguments",
            "arguments": {_key(argument): argument for argument in settings.kernel_arguments},
            "chosen": settings.kernel_arguments,
        }
    if settings.kernel_arguments is False:
        resources["boot"] = None
    return [
        *own,
        {
            "name": "accel_sysctls, accel_kernel_arguments",
            "component": "tuning",
            "literal": True,
            "resources": resources,
        },
    ]


def _key(argument: str) -> str:
    """The name under which the profiles keep an argument, so that the user's replaces theirs."""
    if argument.startswith("hugepagesz="):
        return f"hugepages_{argument.split()[0].split('=')[1]}"
    return argument if argument.startswith(("console=", "pci=")) else argument.split("=")[0]


def _scopes(wanted: list[str], owners: Mapping[str, str], known: Mapping[str, Any]) -> list[str]:
    """Where whatever we did earlier and no longer want is undone. Hardware that is off the bus undoes nothing."""
    left_alone = {
        "kernel": not known["new_kernel"],
        # The image's components stay as they are, also where this collection once installed them.
        "shared": "image" in (owners["driver"], owners["rdma"]),
        "rdma": owners["rdma"] in ("none", "image"),
        "driver": owners["driver"] == "image",
        "runtime": owners["toolkit"] == "image",
        # These are added to a recipe where they are asked for.
        "watch": True,
        "slurm": True,
    }
    scopes = [component for component in wanted if not left_alone.get(component)]
    if "runtime" in scopes:
        scopes.append(f"runtime/{known['engine']}")
    return scopes


def _finish(
    name: str, resource: dict[str, Any], known: Mapping[str, Any], mirror: str | None, notes: list[str]
) -> Resource:
    """A merged resource as the node takes it.

    Maps that exist only so that layers can merge become lists, and vendors' addresses go through the mirror.
    """
    finished = cast(Resource, {"id": name, **resource})
    if resource["type"] == "packages":
        finished["packages"] = [package for package, wanted in resource["packages"].items() if wanted]
    if resource["type"] == "kernel_arguments":
        finished["arguments"] = [
            a for a in resource.get("arguments", {}).values() if _page_size_exists(a, known, notes)
        ]
        _refuse_starvation(finished["arguments"], known["memory_kb"])
    if resource["type"] == "sysctl":
        finished["settings"] = {key: str(value) for key, value in resource.get("settings", {}).items()}
    if mirror and not finished.get("direct"):
        for key in ("url", "signing_key"):
            if key in finished:
                finished[key] = _mirrored(finished[key], mirror)
        if "keys" in finished:
            finished["keys"] = [_mirrored(url, mirror) for url in finished["keys"]]
    return finished


def _mirrored(url: str, mirror: str) -> str:
    return f"{mirror}/{url.removeprefix('https://')}" if url.startswith("https://") else url


def _page_size_exists(argument: str, known: Mapping[str, Any], notes: list[str]) -> bool:
    """Whether the kernel has the huge pages that an argument names.

    A 64k-page kernel has no 1G huge pages, and a 4k one no 512M.
    """
    size = re.match(r"(?:default_)?hugepagesz=(\d+)([KMG])", argument, re.IGNORECASE)
    if not size or not known["hugepage_sizes"] or int(size[1]) * _UNITS_KB[size[2].upper()] in known["hugepage_sizes"]:
        return True
    notes.append(f"Skipped {argument}: this kernel has no huge pages of that size.")
    return False


def _refuse_starvation(arguments: list[str], memory_kb: int | None) -> None:
    """Refuse huge pages that would take nearly all memory, and so leave a machine that does not boot."""
    pages = re.findall(r"\bhugepagesz=(\d+)([KMG]) hugepages=(\d+)", " ".join(arguments), re.IGNORECASE)
    reserved = sum(int(size) * _UNITS_KB[unit.upper()] * int(count) for size, unit, count in pages)
    if memory_kb and reserved > 0.8 * memory_kb:
        raise FleetError(
            f"The huge pages would take {reserved >> 10} MiB of this host's {memory_kb >> 10} MiB. "
            "Give a smaller count in accel_kernel_arguments, like 'hugepagesz=2M hugepages=512'."
        )


def _with_engine(resource: Resource, facts: Facts, files: Mapping[str, str | None]) -> list[Resource]:
    if resource.get("probe") == "toolkit" and (text := files.get(resource["path"])):
        # The runtime starts no container with a file that it can't parse, and hosts have no TOML parser.
        toml_text.parse(resource["path"], text)
    if resource["type"] != "engine":
        return [resource]
    engine = facts["engine"] or {}
    common: Resource = {"component": "runtime", "scope": f"runtime/{engine['name']}"}
    resources: list[Resource] = []
    former = resource.get("former_binary")
    if former and any(former in (text or "") for text in files.values()):
        # Another path in the engine's file would cost a restart. A script at the registered one works at once.
        script = f'#!/bin/sh\n{HEADER}exec {resource["binary"]} "$@"\n'
        resources = [{"type": "file", "path": former, "content": script, "mode": "0755", "if_missing": True}]
        resource = {**resource, "binary": former}
    resources += engine_resources(engine, files, resource)
    written: list[Resource] = [
        {**new, **common, "id": new["path"], "sha256": sha256(files.get(new["path"]))} for new in resources
    ]
    return [*written, {**engine_probe(engine, resource), **common, "id": resource["id"]}]
