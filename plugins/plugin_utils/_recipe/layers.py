"""Layers of data, and how they add up. docs/recipes.md describes their form."""

from __future__ import annotations

import copy
import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._hardware.vendors import VENDORS
from ...module_utils._versions import order
from .._base.documents import parse_own

Layer = dict[str, Any]
DATA = Path(__file__).parent / "data"
# A later file may use what an earlier one sets. Resources are applied in this order too.
FILES = (
    *("systems", "accelerators", "rdma", "old_hardware", "builds", "kernels"),
    *(name for vendor in VENDORS.values() for name in vendor.recipes),
    *("runtime", "tuning"),
)
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
# The node fills these in, once for each kernel that may boot.
_LATE = ("kernel", "kernel_version")
_KINDS = {
    "array": "a list",
    "object": "a map",
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false",
    "null": "null",
}


def load(name: str) -> Any:
    return parse_own(DATA / f"{name}.yml")


@functools.cache
def built_in() -> list[Layer]:
    return [{**layer, "name": f"{name}: {layer['name']}"} for name in FILES for layer in load(name)]


@functools.cache
def pinned_keys() -> dict[str, list[str]]:
    """The fingerprints of the vendors' signing keys, by a pattern for the end of each key's address."""
    return dict(load("keys"))


def validate(value: Any, part: str, what: str) -> None:
    """Check a layer or a resource against the schema."""
    import jsonschema  # Only layers of the user's own need the library.

    schema = {"$ref": f"#/$defs/{part}", **load("schema")}
    errors = list(jsonschema.Draft202012Validator(schema).iter_errors(value))
    # One wrong value makes all keys of its resource count as unknown, which would hide the cause.
    causes = [error for error in errors if error.validator != "unevaluatedProperties"]
    if error := jsonschema.exceptions.best_match(causes or errors):
        raise FleetError(f"{what}: {_explain(error)}. docs/recipes.md shows the form of a layer.")


def _explain(error: Any) -> str:
    key = re.sub(r"\.([0-9]+)\b", r"[\1]", ".".join(map(str, error.absolute_path)))
    if error.validator == "type":
        kinds = [error.validator_value] if isinstance(error.validator_value, str) else error.validator_value
        return f"{key or 'it'} must be {' or '.join(_KINDS[kind] for kind in kinds)}"
    if error.validator == "oneOf":
        return f"it must have either {' or '.join(each['required'][0] for each in error.validator_value)}"
    message = re.sub(
        r"^\w+ properties are not allowed \((.*) (?:was|were) unexpected\)", r"it takes no key \1", error.message
    )
    return f"{key}: {message}" if key else message


def _fits(wanted: Any, value: Any) -> bool:
    if isinstance(value, list):
        return any(_fits(wanted, item) for item in value)
    if isinstance(wanted, list):
        return any(_fits(option, value) for option in wanted)
    if isinstance(wanted, bool):
        return bool(value) == wanted
    if value is None or wanted is None:
        return value is wanted
    if isinstance(wanted, Mapping):
        low, high, numbers = order(str(wanted.get("min", ""))), order(str(wanted.get("max", ""))), order(str(value))
        # Fields that either side leaves open are not compared: branch 570 may hold 570.133.20.
        return numbers >= low[: len(numbers)] and numbers[: len(high)] <= high
    # Each host's fork would compile each pattern anew.
    return fnmatch.fnmatchcase(str(value), str(wanted)) if "*" in str(wanted) else str(value) == str(wanted)


def applies(layer: Layer, traits: Mapping[str, Any]) -> bool:
    def holds(conditions: Mapping[str, Any]) -> bool:
        return all(_fits(wanted, traits.get(name)) for name, wanted in conditions.items())

    unless = layer.get("unless", [])
    return holds(layer.get("when", {})) and not any(map(holds, unless if isinstance(unless, list) else [unless]))


def fill(value: Any, traits: Mapping[str, Any]) -> Any:
    """Put traits in for {their_names}. A text that is only a placeholder takes the trait as it is, list or null."""
    if isinstance(value, Mapping):
        return {fill(key, traits): fill(item, traits) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, traits) for item in value]
    if not isinstance(value, str):
        return value
    whole = _PLACEHOLDER.fullmatch(value)
    if whole and whole[1] in traits and whole[1] not in _LATE:
        return copy.deepcopy(traits[whole[1]])
    return _PLACEHOLDER.sub(lambda m: str(traits[m[1]]) if m[1] in traits and m[1] not in _LATE else m[0], value)


def choose(layers: Iterable[Layer], traits: dict[str, Any], fixed: Iterable[str]) -> dict[str, str]:
    """Let each layer that applies `set` traits, other than the fixed ones. Returns the layer that each came from."""
    origins, untouchable = {}, set(fixed)
    for layer in layers:
        if "set" in layer and applies(layer, traits):
            for name, value in layer["set"].items():
                if name not in untouchable:
                    traits[name], origins[name] = fill(value, traits), layer["name"]
    return origins


def merge(into: dict[str, Any], new: Mapping[str, Any], origins: dict[str, str], layer: str, path: str = "") -> None:
    """Merge a layer's resources into the result, and note each value's origin.

    Maps merge, null deletes, and anything else replaces.
    """
    for key, value in new.items():
        here = f"{path}{key}"
        if isinstance(value, Mapping):
            if not isinstance(into.get(key), dict):
                into[key] = {}
            merge(into[key], value, origins, layer, f"{here}.")
            continue
        for stale in [name for name in origins if name == here or name.startswith(f"{here}.")] if key in into else []:
            del origins[stale]
        if value is None:
            into.pop(key, None)
        else:
            into[key], origins[here] = value, layer
