"""Read, copy and merge nested maps and lists."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any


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
