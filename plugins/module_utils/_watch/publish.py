"""Tell Slurm, Kubernetes and Prometheus of a verdict. None of them needs credentials on the host."""

from __future__ import annotations

import os
import time
from typing import Any

from .. import _watch_files
from .._claim import DRAINED, is_claimed
from .._errors import FleetError
from .._facts.slurm import read_slurm
from .._health.findings import DEGRADED, FAILED, HEALTHY, UNKNOWN
from .._host import Host
from .verdict import Verdict

# A label outlives this many missed checks.
_MISSED = 3


def everywhere(host: Host, settings: dict[str, Any], verdict: Verdict) -> list[str]:
    """Tell Kubernetes, Prometheus and Slurm of the verdict.

    Returns what was done, and what could not be. One that fails keeps no other from hearing.
    """
    notes = []
    for tell in (_kubernetes, _prometheus, _slurm):
        try:
            notes += tell(host, settings, verdict)
        except FleetError as error:
            notes.append(str(error))
    return notes


def _slurm(host: Host, settings: dict[str, Any], verdict: Verdict) -> list[str]:
    facts = read_slurm(host)
    if not facts["present"] or verdict["status"] == UNKNOWN:
        return []
    from .._slurm import quarantine
    from .._slurm.client import CHECK, Client

    client = Client(host, facts, timeout=5)
    if verdict["status"] == FAILED:
        return quarantine.drain(client, quarantine.reason(CHECK, verdict["findings"]), settings["quarantine_max"])
    # A rollout or a test that has found the node drained relies on its staying so.
    return [] if host.exists(DRAINED) or is_claimed(host) else quarantine.release(client, CHECK)


def _kubernetes(host: Host, settings: dict[str, Any], verdict: Verdict) -> list[str]:
    """Node Feature Discovery's worker makes the folder, and labels the Node from the files in it."""
    if host.exists(os.path.dirname(_watch_files.FEATURES)):
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + _MISSED * settings["interval"] + 120))
        lines = [f"# +expiry-time={expiry}", f"{_watch_files.STATUS_LABEL}={verdict['status']}"]
        if verdict["status"] != HEALTHY:
            lines.append(f"{_watch_files.CHECK_LABEL}={verdict['findings'][0]['check']}")
        host.write(_watch_files.FEATURES, "".join(f"{line}\n" for line in lines).encode())
    return []


def _prometheus(host: Host, settings: dict[str, Any], verdict: Verdict) -> list[str]:
    findings = {(each["check"], each["severity"], each["device"]) for each in verdict["findings"]}
    metrics: dict[str, tuple[str, list[tuple[dict[str, str], float]]]] = {
        "status": (
            "1 for the host's status, and 0 for the others.",
            [({"status": each}, each == verdict["status"]) for each in (HEALTHY, DEGRADED, UNKNOWN, FAILED)],
        ),
        "finding": (
            "1 for each finding.",
            [(dict(zip(("check", "severity", "device"), each)), 1) for each in sorted(findings)],
        ),
        "accelerators": (
            "How many are expected, on the bus, and in the driver.",
            [({"count": name}, number) for name, number in verdict["counts"].items() if number is not None],
        ),
        "timestamp_seconds": ("When the host was checked.", [({}, verdict["counters"]["time"])]),
    }
    lines = []
    for name, (meaning, samples) in metrics.items():
        lines += [f"# HELP accel_fleet_check_{name} {meaning}", f"# TYPE accel_fleet_check_{name} gauge"]
        lines += [f"accel_fleet_check_{name}{_labels(labels)} {int(value)}" for labels, value in samples]
    host.write(settings["textfile"], "".join(f"{line}\n" for line in lines).encode())
    return []


def _labels(labels: dict[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    pairs = ",".join(f'{name}="{value.translate(escapes)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
