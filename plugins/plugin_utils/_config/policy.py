"""The variables that say how a change may disturb a fleet."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from .._base.inputs import DNS_LABEL, QUALIFIED_NAME, flag, is_unset, seconds, share, text, words


@dataclass(frozen=True)
class Policy:
    """How a rollout may disturb the fleet. Each field is the variable `accel_<field>`. Times are in seconds."""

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


def duration(least: int) -> Callable[[str, Any], int]:
    return lambda name, value: seconds(name, value, least)


def _text(pattern: str, what: str) -> Callable[[str, Any], str]:
    return lambda name, value: text(name, value, pattern, what)


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "max_unavailable": share,
    "node_name": _text(r"[A-Za-z0-9.-]+", "the name of a Node"),
    "batch_label": _text(QUALIFIED_NAME, "a label's key, such as nvidia.com/gpu.clique"),
    "drain_timeout": duration(0),
    "drain_force": flag,
    "drain_ignore": lambda name, value: tuple(words(name, value)),
    "protected_selector": _text(r".+", "a label selector, such as tier=training"),
    "protected_timeout": duration(0),
    "drain_hook": _text(r".+", "slurm or the path of a shell script"),
    "reboot_timeout": duration(1),
    "ready_timeout": duration(0),
    "rollback_reboot": flag,
    "lease_namespace": _text(DNS_LABEL, "the name of a namespace"),
    "lease_seconds": duration(5),
    "lease_timeout": duration(0),
    "fail_on_pending": flag,
    "sliced": flag,
}

VARIABLES = (
    *(f"accel_{field.name}" for field in fields(Policy)),
    "accel_release",
    "accel_node_result",
)
