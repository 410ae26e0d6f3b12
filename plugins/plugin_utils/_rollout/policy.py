"""The variables that say how a change may disturb a fleet."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ...module_utils._errors import FleetError
from .._inputs import flag, is_unset, words

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LABEL_KEY = r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"


@dataclass(frozen=True)
class Policy:
    """Each field is the variable `accel_<field>`. Times are in seconds."""

    max_unavailable: str = "1"
    node_name: str | None = None
    batch_label: str | None = None
    drain_timeout: int = 600
    drain_force: bool = False
    drain_ignore: tuple[str, ...] = ()
    protected_selector: str | None = None
    protected_timeout: int = 3600
    drain_hook: str | None = None
    reboot_timeout: int = 1800
    ready_timeout: int = 900
    rollback_reboot: bool = False
    lease_namespace: str = "kube-system"
    lease_seconds: int = 120
    lease_timeout: int = 7200
    fail_on_pending: bool = False
    sliced: bool = False

    @classmethod
    def parse(cls, variables: Mapping[str, Any]) -> Policy:
        given = {name: variables.get(f"accel_{name}") for name in _READERS}
        return cls(**{name: _READERS[name](f"accel_{name}", raw) for name, raw in given.items() if not is_unset(raw)})


def budget(max_unavailable: str, nodes: int) -> int:
    """How many of `nodes` may be out at once. A percentage rounds down, but never to zero."""
    if max_unavailable.endswith("%"):
        return max(1, nodes * int(max_unavailable[:-1]) // 100)
    return int(max_unavailable)


def _share(name: str, value: Any) -> str:
    match = re.fullmatch(r"0*([1-9][0-9]*)\s*(%?)", str(value).strip())
    if not match or (match[2] and int(match[1]) > 100):
        raise FleetError(f"{name} is '{value}'. Write a count of at least 1, or a percentage such as 10%.")
    return match[1] + match[2]


def duration(least: int) -> Callable[[str, Any], int]:
    def read(name: str, value: Any) -> int:
        match = re.fullmatch(r"([0-9]+)\s*([smhd]?)", str(value).strip().lower())
        if not match or (seconds := int(match[1]) * _UNITS[match[2]]) < least:
            raise FleetError(f"{name} is '{value}'. Write a time of at least {least} s, such as 600, 10m or 2h.")
        return seconds

    return read


def _text(pattern: str, what: str) -> Callable[[str, Any], str]:
    def read(name: str, value: Any) -> str:
        if isinstance(value, bool | float | list | Mapping) or not re.fullmatch(pattern, str(value).strip()):
            raise FleetError(f"{name} is '{value}', which is not {what}.")
        return str(value).strip()

    return read


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "max_unavailable": _share,
    "node_name": _text(r"[A-Za-z0-9.-]+", "the name of a Node"),
    "batch_label": _text(_LABEL_KEY, "a label's key, such as nvidia.com/gpu.clique"),
    "drain_timeout": duration(0),
    "drain_force": flag,
    "drain_ignore": lambda name, value: tuple(words(name, value)),
    "protected_selector": _text(r".+", "a label selector, such as tier=training"),
    "protected_timeout": duration(0),
    "drain_hook": _text(r".+", "slurm or the path of a shell script"),
    "reboot_timeout": duration(1),
    "ready_timeout": duration(0),
    "rollback_reboot": flag,
    "lease_namespace": _text(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "the name of a namespace"),
    "lease_seconds": duration(5),
    "lease_timeout": duration(0),
    "fail_on_pending": flag,
    "sliced": flag,
}

VARIABLES = (
    *(f"accel_{field.name}" for field in fields(Policy)),
    "accel_release",
    "accel_node_operation",
    "accel_node_result",
)
