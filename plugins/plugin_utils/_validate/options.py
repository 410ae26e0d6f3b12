"""Check what the user asks of a validation, before any Job exists."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import FleetError
from ...module_utils._facts.pci_ids import ACCELERATORS
from .._base.inputs import choice, is_unset, seconds, trimmed, whole_number, words
from .._base.nested import plain
from .groups import suites

TESTS = ("smoke", "node", "pairs", "scale")
OPTIONS = {
    "tests": {"type": "raw", "default": list(TESTS)},
    "nodes": {"type": "raw", "default": []},
    "selector": {"type": "str", "default": ""},
    "namespace": {"type": "str", "default": ""},
    "timeout": {"type": "raw", "default": 900},
    "tolerance": {"type": "raw", "default": 10},
    "floors": {"type": "dict", "default": {}},
    "images": {"type": "dict", "default": {}},
    "env": {"type": "dict", "default": {}},
    "pod_spec": {"type": "dict", "default": {}},
}


def parse(given: Mapping[str, Any]) -> dict[str, Any]:
    tolerance = whole_number("accel_validate_tolerance", given["tolerance"], 1, 99, "%")
    tests = words("accel_validate_tests", given["tests"]) or TESTS
    env = {str(name): str(value) for name, value in (given["env"] or {}).items()}
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise FleetError(f"accel_validate_env has '{name}', which is not the name of an environment variable.")
    floors = _nested("accel_validate_floors", given["floors"], sorted(set(ACCELERATORS.values())), ["node", "across"])
    return {
        "tests": [choice("accel_validate_tests", test, TESTS) for test in tests],
        "nodes": words("accel_validate_nodes", given["nodes"]),
        "selector": _text(given["selector"]),
        "namespace": _text(given["namespace"]),
        "timeout": seconds("accel_validate_timeout", given["timeout"], 1),
        "tolerance": tolerance,
        "env": env,
        "images": _nested(
            "accel_validate_images", given["images"], suites()["vendors"], ["image", "smoke_image", "program"]
        ),
        "floors": {model: {key: _floor(value) for key, value in each.items()} for model, each in floors.items()},
        "pod_spec": plain(given["pod_spec"] or {}),
    }


def _text(value: Any) -> str | None:
    return None if is_unset(value) else trimmed(value)


def _nested(name: str, value: Any, outer: Any, inner: list[str]) -> dict[str, dict[str, Any]]:
    clean = {}
    for key, entry in plain(value or {}).items():
        if not isinstance(entry, dict):
            raise FleetError(f"{name}.{key} is '{entry}'. Give a mapping with any of: {', '.join(inner)}.")
        clean[choice(f"A key of {name}", key, outer)] = {
            choice(f"A key of {name}.{key}", field, inner): item for field, item in entry.items()
        }
    return clean


def _floor(value: Any) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", trimmed(value)):
        raise FleetError(f"accel_validate_floors has '{value}'. Give GB/s as a number, without a unit.")
    return float(trimmed(value))
