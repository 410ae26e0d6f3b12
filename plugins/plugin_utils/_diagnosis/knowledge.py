"""The health check's inputs: what the user expects of a machine, and what the collection knows of vendors."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from .._base.documents import data_file
from .._base.inputs import choice, flag, is_unset, mapping, whole_number, words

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
    "rdma-allocatable",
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


def knowledge() -> dict[str, Any]:
    return data_file(Path(__file__).with_name("knowledge.yml"))


def expectations(value: Any) -> dict[str, Any]:
    clean: dict[str, Any] = {}
    for typed, item in mapping("accel_health_expect", value).items():
        key = choice("A key of accel_health_expect", typed, _EXPECTATIONS)
        if not is_unset(item):
            clean[key] = (flag if key == "acs" else whole_number)(f"accel_health_expect.{key}", item)
    return clean


def ignored_checks(value: Any) -> list[str]:
    checks = []
    for item in words("accel_health_ignore", value):
        xid = re.fullmatch(r"xid[-_ ]?([0-9]{1,4})", item.lower())
        checks.append(f"xid-{int(xid[1])}" if xid else choice("accel_health_ignore", item, [*CHECKS, "xid-<code>"]))
    return checks
