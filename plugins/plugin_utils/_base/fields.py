"""Readers for the fields of pools, teams and other declarations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ...module_utils._errors import FleetError
from . import inputs
from .inputs import DNS_LABEL, LABEL_VALUE, QUALIFIED_NAME, is_unset, suggestion, trimmed


def mapping(where: str, value: Any, known: Iterable[str] | None = None) -> dict[str, Any]:
    """Read a map. With `known`, refuse any other key and drop the empty values."""
    if is_unset(value):
        raise FleetError(f"{where} is empty, but must be a map of keys and values.")
    found = {str(key): item for key, item in inputs.mapping(where, value).items()}
    if known is None:
        return found
    keys = list(known)
    for key in found:
        if key not in keys:
            raise FleetError(
                f"{where} has the unknown key '{key}'. Known are: {', '.join(keys)}.{suggestion(key, keys)}"
            )
    return {key: item for key, item in found.items() if not is_unset(item)}


def several(value: Any) -> list[Any]:
    """Read a list, where a single value stands for a list of one."""
    if is_unset(value):
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def shaped(where: str, value: Any, pattern: str, example: str) -> str:
    text = trimmed(value)
    if isinstance(value, bool) or not re.fullmatch(pattern, text):
        raise FleetError(f"{where} is '{value}', which Kubernetes would refuse. Write it like {example}.")
    return text


def labels(where: str, value: Any) -> dict[str, str]:
    """Read a map of Kubernetes labels. A YAML boolean becomes the text "true" or "false"."""
    found = {}
    for key, item in mapping(where, value).items():
        if isinstance(item, float):
            raise FleetError(f"{where}.{key} was read as the number {item}. Put it in quotes.")
        text = "" if item is None else str(item)
        if isinstance(item, bool):
            text = text.lower()
        label = shaped(f"A key of {where}", key, QUALIFIED_NAME, "example.com/rack")
        found[label] = shaped(f"{where}.{key}", text, f"({LABEL_VALUE})?", "rack-1")
    return found


def name(where: str, value: Any, longest: int = 63) -> str:
    if is_unset(value):
        raise FleetError(f"{where} is missing.")
    text = trimmed(value)
    if isinstance(value, bool) or len(text) > longest or not re.fullmatch(DNS_LABEL, text):
        raise FleetError(f"{where} is '{value}'. Use at most {longest} lower-case letters, digits and inner hyphens.")
    return text
