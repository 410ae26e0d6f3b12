"""accel-fleet-check: judge this host, tell its scheduler and Prometheus, and exit with the verdict."""

# It runs as a program of its own, and so prints.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import fcntl
import json
import os
import sys
from typing import Any

from .. import _watch_files
from .._errors import FleetError
from .._health.findings import DEGRADED, FAILED, HEALTHY, UNKNOWN
from .._host import Host
from .._program import LAUNCH, VERIFIER, digest_of
from . import publish
from .verdict import Verdict, judge

USAGE = """usage: accel-fleet-check [--json] [--dry-run] [--exit-zero]
       accel-fleet-check --drift

Checks this host's accelerators and RDMA ports. Exits with 0 if work may run here, 1 if not, and 2 if it can't tell.

  --json       print the verdict as JSON
  --dry-run    change nothing in Slurm, and write no metric and no label
  --exit-zero  always exit with 0, for a caller that would otherwise drain the node past the cap
  --drift      in place of all that, list what differs from the state that the playbook nodes last verified"""
_STATUS = {HEALTHY: 0, DEGRADED: 0, FAILED: 1, UNKNOWN: 2}


def main(settings: dict[str, Any]) -> int:
    options = set(sys.argv[1:])
    if options == {"--drift"}:
        return _drift()
    if unknown := options - {"--json", "--dry-run", "--exit-zero"}:
        asked = unknown <= {"-h", "--help"}
        print(USAGE, file=sys.stdout if asked else sys.stderr)
        return 0 if asked else _STATUS[UNKNOWN]
    try:
        verdict = _check(Host(), settings, "--dry-run" in options)
        print(json.dumps(verdict) if "--json" in options else _in_words(verdict))
        status = _STATUS[verdict["status"]]
    except Exception as error:  # Python's own status would be 1, which says that the host has failed.
        print(f"unknown: {error if isinstance(error, FleetError) else repr(error)}")
        status = _STATUS[UNKNOWN]
    return 0 if "--exit-zero" in options else status


def _drift() -> int:
    if os.geteuid():
        print("unknown: run it with sudo")
    elif not digest_of(Host(), VERIFIER):
        print(f"unknown: {VERIFIER} is gone or damaged. Run the playbook nodes.")
    else:
        os.execv("/bin/sh", ["sh", "-c", LAUNCH, "sh", VERIFIER, "--drift"])
    return _STATUS[UNKNOWN]


def _check(host: Host, settings: dict[str, Any], dry_run: bool) -> Verdict:
    if os.geteuid():
        raise FleetError("Only root can read the kernel's log. Run it with sudo.")
    with open(os.open(_watch_files.LOCK, os.O_RDWR | os.O_CREAT, 0o600), "wb") as lock:
        before = _last_verdict(host)
        fcntl.flock(lock, fcntl.LOCK_EX)
        last = _last_verdict(host)
        # The timer and Slurm may ask at once. The second to come takes the verdict of the first.
        if last and last != before:
            return last
        verdict = judge(host, settings, last, remember=not dry_run)
        if not dry_run:
            verdict["notes"] = publish.everywhere(host, settings, verdict)
            with open(_watch_files.VERDICT, "w") as file:
                json.dump(verdict, file)
        return verdict


def _last_verdict(host: Host) -> Verdict | None:
    try:
        return json.loads(host.value(_watch_files.VERDICT))
    except ValueError:
        return None


def _in_words(verdict: Verdict) -> str:
    """The first line is whole by itself, since some callers show no more."""
    findings = verdict["findings"]
    lines = [verdict["status"] + (f": {findings[0]['summary']}" if verdict["status"] != HEALTHY else "")]
    lines += [
        f"  {each['severity']} {each['check']}: {each['summary']} [{each['device'] or 'host'}]. {each['action']}"
        for each in findings
    ]
    return "\n".join(lines + verdict["notes"])
