"""The kinds of field that pools and teams are written with."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from ...module_utils._errors import FleetError
from .._inputs import is_unset, suggestion

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}([.]{DNS_LABEL})*"
LABEL_VALUE = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
QUALIFIED_NAME = rf"({DNS_NAME}/)?{LABEL_VALUE}"


def entries(where: str, value: Any) -> list[Any]:
    """A list. INI inventories, `-e` and surveys deliver it as YAML or JSON text."""
    if isinstance(value, str):
        try:
            value = yaml.safe_load(value)
        except yaml.YAMLError:
            raise FleetError(f"{where} is text that is neither YAML nor JSON. Write it as a list.") from None
    if value is None:
        return []
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise FleetError(f"{where} must be a list whose entries each have a name, such as [{{name: production, ...}}].")
    return list(value)


def mapping(where: str, value: Any, known: Iterable[str] | None = None) -> dict[str, Any]:
    """A map without its empty values, and with no key but the known ones."""
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} is '{value}', but must be a map of keys and values.")
    found = {str(key): item for key, item in value.items()}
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
    """One value stands for a list of one."""
    if is_unset(value):
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def shaped(where: str, value: Any, pattern: str, example: str) -> str:
    text = str(value).strip()
    if isinstance(value, bool) or not re.fullmatch(pattern, text):
        raise FleetError(f"{where} is '{value}', which Kubernetes would refuse. Write it like {example}.")
    return text


def name(where: str, value: Any, longest: int = 63) -> str:
    if is_unset(value):
        raise FleetError(f"{where} is missing.")
    text = str(value).strip()
    if isinstance(value, bool) or len(text) > longest or not re.fullmatch(DNS_LABEL, text):
        raise FleetError(f"{where} is '{value}'. Use at most {longest} lower-case letters, digits and inner hyphens.")
    return text


def whole_number(where: str, value: Any, least: int = 0, unit: str = "") -> int:
    match = re.fullmatch(rf"(\d+)(?:[.]0)?\s*(?:{unit})?", str(value).strip(), re.IGNORECASE | re.ASCII)
    if not match or int(match[1]) < least:
        raise FleetError(f"{where} is '{value}', but must be a whole number, {least} or more.")
    return int(match[1])
