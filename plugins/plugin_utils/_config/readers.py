"""The readers that declarations of variables share, beside those of _base/inputs.py that need no setting."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._errors import FleetError
from .._base import inputs
from .._base.inputs import DNS_LABEL, LABEL_VALUE, trimmed
from .._base.nested import plain
from .declaration import Reader


def unchecked(_name: str, value: Any) -> Any:
    """Pass a value on as it is, to the code that knows enough to check it."""
    return value


def stripped(_name: str, value: Any) -> str:
    return trimmed(value)


def one_of(*known: str) -> Reader[str]:
    return lambda name, value: inputs.choice(name, value, known)


def matching(pattern: str, what: str) -> Reader[str]:
    """Text that matches the pattern. `what` ends the message "NAME is 'x', which is not ..."."""
    return lambda name, value: inputs.text(name, value, pattern, what)


def like(pattern: str, example: str) -> Reader[str]:
    return matching(pattern, f"like {example}")


line = matching(r"\S.*", "a line of text")
namespace = matching(DNS_LABEL, "the name of a namespace")


def secret(name: str, value: Any) -> str:
    """Read text that no error may quote."""
    if isinstance(value, bool | list | Mapping):
        raise FleetError(f"{name} must be text.")
    return trimmed(value)


def path(_name: str, value: Any) -> str:
    """Read a path on the control machine."""
    return os.path.abspath(os.path.expanduser(trimmed(value)))


def existing_file(name: str, value: Any) -> str:
    found = os.path.expanduser(inputs.text(name, value))
    if not os.path.exists(found):
        raise FleetError(f"{name} is {found}, which does not exist on the controller.")
    return found


def duration(least: int = 0) -> Reader[int]:
    return lambda name, value: inputs.seconds(name, value, least)


def number(least: int, most: int, unit: str = "") -> Reader[int]:
    return lambda name, value: inputs.whole_number(name, value, least, most, unit)


def a_list(name: str, value: Any) -> list[Any]:
    return list(plain(inputs.sequence(name, value)))


def a_map(name: str, value: Any) -> dict[str, Any]:
    return dict(plain(inputs.mapping(name, value)))


def a_map_with(maps: Iterable[str]) -> Reader[dict[str, Any]]:
    """A map in which the keys `maps` must hold maps too, since they are read before any schema checks them."""

    def read(name: str, value: Any) -> dict[str, Any]:
        found = a_map(name, value)
        for key in maps:
            if not isinstance(found.get(key, {}), dict):
                raise FleetError(f"{name}.{key} must be a map.")
        return found

    return read


def labels(name: str, value: Any) -> dict[str, str]:
    """Read a map of Kubernetes labels. A YAML boolean becomes the text "true" or "false"."""
    found = {}
    for key, item in a_map(name, value).items():
        typed = str(item).lower() if isinstance(item, bool) else item
        found[key] = inputs.text(
            f"{name}.{key}", "" if typed is None else typed, f"({LABEL_VALUE})?", "a label's value"
        )
    return found
