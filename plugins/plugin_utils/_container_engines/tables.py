"""Read and change nested settings, as parsed from TOML or JSON."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from .._base.nested import dig

Key = tuple[str, ...]
Changes = dict[Key, Any]


def table(data: Any, key: Key) -> dict[str, Any]:
    found = dig(data, *key)
    return found if isinstance(found, dict) else {}


def within(above: Key, changes: Changes) -> Changes:
    return {(*above, *key): value for key, value in changes.items()}


def changed(data: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    """A copy of `data` with the changes made. Raises TypeError if a key leads through a value that is not a table."""
    result = copy.deepcopy(dict(data))
    for key, value in changes.items():
        parent = result
        for depth, part in enumerate(key[:-1], 1):
            parent = parent.setdefault(part, {})
            if not isinstance(parent, dict):
                raise TypeError(".".join(key[:depth]))
        parent[key[-1]] = value
    return result


def differing(data: Mapping[str, Any], changes: Changes) -> Changes:
    return {key: value for key, value in changes.items() if dig(data, *key) != value}
