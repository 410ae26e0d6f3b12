"""The health check's inputs: what the user expects of a machine, and what the collection knows of vendors."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ...module_utils._errors import FleetError
from .._inputs import choice, flag, is_unset

VARIABLES = (
    "accel_health_expect",
    "accel_health_ignore",
    "accel_health_nvidia_smi",
    "accel_health_timeout",
    "accel_quarantine",
    "accel_quarantine_max",
    "accel_report_dir",
    "accel_snapshot",
)
CHECKS = [
    "acs",
    "allocatable",
    "condition",
    "count-bus",
    "count-driver",
    "drift",
    "ecc",
    "fabric",
    "inforom",
    "licence",
    "link-flap",
    "lost",
    "nvlink",
    "nvswitch",
    "peermem",
    "rdma-down",
    "rdma-ports",
    "rdma-rate",
    "recovery",
    "remap-failure",
    "remap-pending",
    "rollout",
    "status",
    "throttling",
    "version-skew",
]
_EXPECTATIONS = ("accelerators", "nvlinks", "rdma_ports", "rdma_rate_gbps", "acs")


@cache
def knowledge() -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name("knowledge.yml").read_text(encoding="utf-8")))


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", str(value).strip()) or float(value) < least:
        raise FleetError(f"{name} is '{value}'. Give a whole number, {least} or more, without a unit.")
    return int(float(value))


def names(name: str, value: Any) -> list[str]:
    """A list, or one text with commas or spaces between its items."""
    if is_unset(value):
        return []
    if isinstance(value, str):
        return value.replace(",", " ").split()
    if not isinstance(value, (list, tuple)):
        raise FleetError(f"{name} is '{value}'. Give a list of names.")
    return [str(item).strip() for item in value]


def expectations(value: Any) -> dict[str, Any]:
    if is_unset(value):
        return {}
    if not isinstance(value, Mapping):
        raise FleetError(f"accel_health_expect is '{value}'. Give a mapping such as {{accelerators: 8}}.")
    clean: dict[str, Any] = {}
    for typed, item in value.items():
        key = choice("A key of accel_health_expect", typed, _EXPECTATIONS)
        if not is_unset(item):
            clean[key] = (flag if key == "acs" else whole_number)(f"accel_health_expect.{key}", item)
    return clean


def ignored_checks(value: Any) -> list[str]:
    checks = []
    for item in names("accel_health_ignore", value):
        xid = re.fullmatch(r"xid[-_ ]?([0-9]{1,4})", item.lower())
        checks.append(f"xid-{int(xid[1])}" if xid else choice("accel_health_ignore", item, [*CHECKS, "xid-<code>"]))
    return checks
