"""Take a change out of nested settings that their owner has changed since."""

from __future__ import annotations

import copy
from typing import Any, Dict, Iterator, Tuple

Key = Tuple[str, ...]
Tree = Dict[str, Any]
MISSING: Any = object()


def get(tree: Any, key: Key) -> Any:
    """The value or table at a key, or MISSING."""
    for part in key:
        if not isinstance(tree, dict) or part not in tree:
            return MISSING
        tree = tree[part]
    return tree


def leaves(tree: Tree, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, name))
        else:
            yield (*above, name), value


def put(tree: Tree, key: Key, value: Any) -> None:
    """Set a key and make the tables above it, unless a value stands where one of those would."""
    for part in key[:-1]:
        tree = tree.setdefault(part, {})
        if not isinstance(tree, dict):
            return
    tree[key[-1]] = value


def drop(tree: Tree, key: Key, before: Tree) -> None:
    """Remove a key, and each table above it that is then empty and is not in `before`."""
    parent = get(tree, key[:-1])
    if isinstance(parent, dict):
        parent.pop(key[-1], None)
    if len(key) > 1 and (parent is MISSING or parent == {}) and get(before, key[:-1]) is MISSING:
        drop(tree, key[:-1], before)


def reverted(before: Tree, after: Tree, current: Tree) -> Tree:
    """`current` without the change from `before` to `after`.

    A value that the owner has set since stays. A list that both have added to loses only our items.
    """
    result = copy.deepcopy(current)
    for key in dict([*leaves(after), *leaves(before)]):
        old, ours, now = (get(tree, key) for tree in (before, after, current))
        if old == ours:
            continue
        if now == ours and old is MISSING:
            drop(result, key, before)
        elif now == ours:
            put(result, key, old)
        elif isinstance(ours, list) and isinstance(now, list):
            added = [item for item in ours if not isinstance(old, list) or item not in old]
            put(result, key, [item for item in now if item not in added])
    return result
