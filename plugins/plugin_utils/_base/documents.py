"""YAML as Kubernetes reads it, and the collection's data files."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import yaml


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """A safe YAML loader that leaves dates and a lone = as text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: loader.construct_scalar(node))


def parse(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)


@cache
def data_file(path: Path) -> dict[str, Any]:
    """Load a YAML data file, once. Callers share the result, and must not change it."""
    return dict(parse(path.read_bytes()))
