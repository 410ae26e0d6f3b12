"""The ledger: the one channel through which the tasks of a run tell each other what happened.

It lives in the run's temporary folder, which every fork sees and Ansible removes. Variables would not do: reading
another host's costs a full variable lookup, a skipped task overwrites what it registers, and facts outlive the run in a
cache. Nothing here is needed to resume: that is on the host and on its Node.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from ...module_utils._errors import FleetError
from .scratch import run_folder

Section = Literal[
    # Of the whole run.
    "gate",  # true if a preflight has refused a cluster
    "planned",  # the hosts of the latest plan
    "batches",  # those among them that get a turn, batch by batch
    "order",  # the waves in which they are expected to go, in a dry run too
    "queues",  # by batch, the hosts that wait for a place in the budget or have one
    "pace",  # by schedule, how many turns have begun and ended, and in what time
    "saved_plan",  # each host's and cluster's share of the plan that binds it
    "proposals",  # and of the plan that it writes
    "rail_ends",  # the addresses on the rails that the proof goes by
    "campaign",  # the state and the result of the tests over SSH, by name
    "acceptance",  # its hosts, its cabling and its sheets, by name
    "progress",  # the trials that have ended, and the counters from before them, by their file
    "slurm_changes",  # whether Slurm's files are to change; by round, why they may not
    "repair",  # its nodes by their owners, the size of the fleet, and why it may not act, by name
    # By a host, or by a cluster and a Node.
    "repair_rows",  # what a repair is to do with it, and what came of that
    "pods",  # those that a drain would have to do with
    # By host.
    "held",  # true while it stays drained until Slurm knows its new devices
    "slurm_surveys",  # what it has for Slurm
    "slurm_plans",  # what is to do there for Slurm, and what its row should say
    "before",  # what an acceptance read of it before the tests
    "counters",  # the error counters against which the survey after them judges it
    "cables",  # its own ports and their neighbours
    "listings",  # what its InfiniBand fabric told it; under no key, the index of those
    "leaves",  # its group of leaves, and why it may not be tested with others
    "accept_findings",  # those on its cables and its firmware
    "plain_hosts",  # true if it has accelerators and no kubelet
    "test_hosts",  # what it has to be tested with, if it takes part
    "untested",  # why it does not
    "orders",  # what it should run now
    "news",  # what it last answered
    "unreleased",  # why it could not be returned
    "hosts",  # its entry in the rollout
    "halts",  # how it has stopped the run
    "planned_record",  # until it is staged, what the run would write on its Node
    "rail_reports",  # what its rails saw
    "health",  # its part of the snapshot
    "in_slurm",  # its name, if that says that it has slurmd
    "repair_looks",  # its Node, and what keeps a repair from disturbing it
    "repair_relays",  # the reason that Slurm is to get while it is down, and the host that will give it
    "survey_error",  # why a task could not ask it
    # By cluster.
    "cluster_facts",  # the survey and the operators' outcomes so far, which are also returned as fleet_cluster
    "cluster_parts",  # what the dry run of each of its stages has found
    "cluster_row",  # its row in the closing table
    "cluster_health",  # its part of the snapshot
    "quarantine",  # the marks that have changed since that was taken
    "report_sections",  # what its pools add to the report
    "validated",  # the result of this run's tests; under no key, that of the hosts outside Kubernetes
    # By kubeconfig and context.
    "down",  # the Nodes that were not Ready when a host there planned a disruption
    # By host or cluster.
    "mirror",  # what it would download
    # By any key.
    "proven",  # true once a canary has come back verified
    "locks",
    "once",
]


class Ledger:
    """JSON values by section and key."""

    def __init__(self) -> None:
        run = run_folder()
        self.folder = run / "accel-fleet"
        self.run = f"{socket.gethostname()}/{run.name}"

    def read(self, section: Section, key: str = "") -> Any:
        try:
            return json.loads(self._path(section, key).read_text())
        except FileNotFoundError:
            return None

    def write(self, section: Section, key: str, value: Any) -> None:
        path = self._path(section, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{threading.get_native_id()}")
        draft.write_text(json.dumps(value))
        draft.replace(path)

    def values(self, section: Section) -> list[Any]:
        return [json.loads(path.read_text()) for path in (self.folder / section).glob("*.json")]

    def why_unasked(self, host: str) -> str:
        """Why a survey has left nothing of a host in its play, as when a variable of the connection is undefined."""
        return str(self.read("survey_error", host) or "Ansible could not start the task here. Its output says why.")

    def halt(self, host: str, how: str) -> None:
        """Stop the run from starting more work on any host, and record which host caused that and how."""
        self.write("halts", host, f"{host} {how}")

    def forgive(self, host: str) -> None:
        """Remove the halt that this host caused, so that a play that retries it, as a rescue does, starts afresh."""
        self._path("halts", host).unlink(missing_ok=True)

    def halted(self) -> str | None:
        """Why the run was first halted, such as "gpu-1 failed", or None if it was not."""
        causes = list((self.folder / "halts").glob("*.json"))
        return str(json.loads(min(causes, key=os.path.getmtime).read_text())) if causes else None

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        path = self._path("locks", key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def once(self, key: str, work: Callable[[], Any]) -> Any:
        """Run `work` once for this key, in the first fork that asks. Every fork gets its answer or its FleetError."""
        with self.lock(key):
            outcome = self.read("once", key)
            if outcome is None:
                try:
                    outcome = {"answer": work()}
                except FleetError as error:
                    outcome = {"error": str(error)}
                self.write("once", key, outcome)
        if "error" in outcome:
            raise FleetError(outcome["error"])
        return outcome["answer"]

    def _path(self, section: Section, key: str) -> Path:
        return self.folder / section / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
