"""YAML as Kubernetes reads it, and the collection's data files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from .nested import DEEPEST, MOST_VALUES, too_deep, too_many

# A long text counts as several values.
CHARACTERS_PER_VALUE = 100


@dataclass(slots=True)
class _Shape:
    """How large a part of a document is, with its aliases written out."""

    anchor: str | None = None
    values: int = 1
    depth: int = 0


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """A safe YAML loader that leaves dates and a lone = as text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: loader.construct_scalar(node))


def parse(text: str | bytes, name: str = "A YAML document") -> Any:
    """Parse YAML. A document that is too deep, or that its aliases blow up, is refused under `name`."""
    try:
        _check_shape(text, name)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may meet its own limit first.
            raise too_deep(name) from None
        raise
    return yaml.load(text, _Loader)


def _check_shape(text: str | bytes, name: str) -> None:
    """Measure a document by the parser's events, since building it is what would hang or overflow the stack."""
    anchors: dict[str, _Shape] = {}
    unfinished, repeated = [_Shape()], 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append(_Shape(event.anchor, depth=1))
            if len(unfinished) - 1 > DEEPEST:
                raise too_deep(name)
            if event.anchor:  # Until it ends, an alias of it would contain itself.
                anchors[event.anchor] = _Shape(depth=DEEPEST + 1)
            continue
        if isinstance(event, yaml.ScalarEvent):
            shape = _Shape(event.anchor, values=1 + len(event.value) // CHARACTERS_PER_VALUE)
        elif isinstance(event, yaml.CollectionEndEvent):
            shape = unfinished.pop()
        elif isinstance(event, yaml.AliasEvent):
            shape = anchors.get(event.anchor or "", _Shape())
            repeated += shape.values
            if repeated > MOST_VALUES:
                raise too_many(name)
            if len(unfinished) - 1 + shape.depth > DEEPEST:
                raise too_deep(name)
        else:
            continue
        if shape.anchor:
            anchors[shape.anchor] = shape
        parent = unfinished[-1]
        parent.values += shape.values
        parent.depth = max(parent.depth, shape.depth + 1)


def parse_own(path: Path) -> Any:
    """Parse one of the collection's own files, whose shape needs no check."""
    return yaml.load(path.read_bytes(), _Loader)


@cache
def data_file(path: Path) -> dict[str, Any]:
    """Load a YAML data file, once. Callers share the result, and must not change it."""
    return dict(parse_own(path))
