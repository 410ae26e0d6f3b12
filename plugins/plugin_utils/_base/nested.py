"""Read, copy and merge nested maps and lists."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._errors import FleetError

DEEPEST = 100
MOST_VALUES = 100_000


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """The value at a path of keys, or `default` where a step is missing or null."""
    for key in path:
        if not isinstance(value, Mapping) or value.get(key) is None:
            return default
        value = value[key]
    return value


def plain(value: Any) -> Any:
    """A deep copy without Ansible's string and container subclasses."""
    return json.loads(json.dumps(value, default=str))


def check_shape(name: str, value: Any) -> None:
    """Refuse a value that is too deep to walk, or that YAML's aliases have made too large for it."""
    seen: set[int] = set()
    repeated = 0
    pending = [(value, 1)]
    while pending:
        item, depth = pending.pop()
        if not isinstance(item, dict | list | tuple):
            continue
        if depth > DEEPEST:
            raise too_deep(name)
        repeated += len(item) if id(item) in seen else 0
        if repeated > MOST_VALUES:
            raise too_many(name)
        seen.add(id(item))
        pending += [(part, depth + 1) for part in (item.values() if isinstance(item, dict) else item)]


def too_deep(name: str) -> FleetError:
    return FleetError(f"{name} is nested more than {DEEPEST} deep. Check that it is the right one, and flatten it.")


def too_many(name: str) -> FleetError:
    return FleetError(f"{name} repeats more than {MOST_VALUES:,} values through YAML aliases. Use fewer aliases.")


def texts_in(value: Any) -> Iterator[str]:
    """Every string among the values, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win. Maps merge and lists are replaced, as in Helm."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            below = result.get(key)
            result[key] = merged(below if isinstance(below, dict) else {}, value) if isinstance(value, dict) else value
    return result
