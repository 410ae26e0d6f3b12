"""The variables of the health check and the report."""

from __future__ import annotations

import re
from typing import Any

from .._base.inputs import choice, flag, is_unset, mapping, share, whole_number, words
from .declaration import Variables, variable
from .readers import duration, matching, path, unchecked

CHECKS = [
    "acs",
    "allocatable",
    "bit-errors",
    "condition",
    "count-bus",
    "count-driver",
    "daemon",
    "drift",
    "ecc",
    "fabric",
    "inforom",
    "licence",
    "link-flap",
    "lost",
    "nvlink",
    "nvswitch",
    "optics",
    "pcie-errors",
    "pcie-speed",
    "pcie-width",
    "peermem",
    "port-errors",
    "rail-address",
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


class Health(Variables):
    """What the health check expects of a machine. The module's options of the same names win."""

    prefix = "accel_health_"

    expect = variable(
        lambda _name, value: expectations(value),
        "What the machine type has: `accelerators`, `nvlinks`, `rdma_ports`, `rdma_rate_gbps`, `acs`.",
        default={},
    )
    ignore = variable(
        lambda _name, value: ignored_checks(value),
        "Checks whose findings are only notes, such as `xid-109`.",
        default=[],
    )
    timeout = variable(duration(1), "Seconds that each command on a node may take.", default=30)
    nvidia_smi = variable(unchecked, "The program, where it is off the path.")


class Watch(Variables):
    """The check that runs on each host with no playbook."""

    watch = variable(
        flag, "Install `accel-fleet-check` and its timer. Unset leaves it as it is.", shown_default="`false`"
    )
    watch_interval = variable(duration(10), "The time between two checks; at least 10 s.", default="5m")
    watch_textfile_dir = variable(
        matching(r"/[\w./-]*", "the absolute path of a folder"),
        "The folder of the node exporter's textfile collector.",
        default="/var/lib/prometheus/node-exporter",
    )


class Reporting(Variables):
    """Where findings go, and what follows from them."""

    quarantine = variable(
        flag,
        "Let the `report` and `validate` playbooks taint failed nodes or drain them in Slurm, and release healthy "
        "ones.",
        shown_default="`false`",
    )
    quarantine_max = variable(
        lambda name, value: share(name, value, 0),
        "Nodes that may be in quarantine or drained by the watch: a count, or a percentage of the accelerator nodes.",
        default="10%",
    )
    report_dir = variable(
        path, "Where the report, the plan, the snapshot and validation results go.", default="reports"
    )
    snapshot = variable(unchecked, "An extra variable: report from this snapshot and leave the fleet alone.")
