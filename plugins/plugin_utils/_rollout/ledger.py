"""The ledger: the state that the steps of one run share.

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
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from ...module_utils._errors import FleetError
from .._base.scratch import run_folder
from .._kube.record import NodeRecord

# The fact in which a cluster play leaves its row of the table.
STATUS = "__accel_status"


class Phase(str, Enum):
    """Where a host stands in the rollout. How that turned out for it is its entry's `state`."""

    # The host has not answered the plan: it was not asked yet, is unreachable, or was refused first.
    UNPLANNED = "unplanned"
    # It has answered, and has no turn: it needs none, may not have one, or awaits staging to decide.
    PLANNED = "planned"
    # A rollback leaves it alone, since it has nothing to undo or missed the fleet's latest change.
    SPARED = "spared"
    # It has a turn to be drained, changed and verified, and stays in this phase afterwards.
    ROLLING = "rolling"


@dataclass
class Entry:
    """One host's progress."""

    host: str
    state: str = "pending"
    reason: str = ""
    phase: Phase = Phase.UNPLANNED
    hardware: str = ""
    driver: str = ""
    # From accel_apply's latest result.
    changes: bool = False
    has_work: bool = False
    needs: str = "none"
    plan: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    record: NodeRecord | None = None
    python: str | None = None
    # When the change began that a rollback would undo.
    changed_at: int | None = None
    # Its place in a cluster. `node` is the Node as surveyed.
    cluster: str | None = None
    node: dict[str, Any] | None = None
    cluster_size: int = 0
    cluster_out: int = 0
    # Its place in the roll. `blocker` says why it must never be disrupted.
    # `resumes` is true if an earlier run left it out of service.
    blocker: str | None = None
    resumes: bool = False
    max_unavailable: str = "1"
    zone: str | None = None
    budget: int = 1
    batch: list[str] = field(default_factory=list)
    schedule: str = ""

    def __post_init__(self) -> None:
        self.phase = Phase(self.phase)  # the ledger's JSON holds it as text

    @property
    def rolls(self) -> bool:
        return self.phase is Phase.ROLLING

    def cancel_turn(self) -> None:
        if self.rolls:
            self.phase = Phase.PLANNED


class Ledger:
    def __init__(self, folder: Path | None = None) -> None:
        run = folder or run_folder()
        self.folder = run / "accel-fleet"
        self.run = f"{socket.gethostname()}/{run.name}"

    def read(self, section: str, key: str = "") -> Any:
        try:
            return json.loads(self._path(section, key).read_text())
        except FileNotFoundError:
            return None

    def write(self, section: str, key: str, value: Any) -> None:
        path = self._path(section, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(value))
        draft.replace(path)

    def entry(self, host: str) -> Entry | None:
        found = self.read("hosts", host)
        return Entry(**found) if found else None

    def entries(self, hosts: Iterable[str]) -> list[Entry]:
        return [entry for host in hosts if (entry := self.entry(host))]

    def planned(self) -> list[str]:
        """The hosts of the latest plan, in the inventory's order."""
        return list(self.read("planned") or ())

    def unfinished(self) -> list[str]:
        """The hosts that still have work after the plan.

        Each task costs a fork for each host, so later plays take only these.
        """
        return [entry.host for entry in self.entries(self.planned()) if entry.has_work]

    def notable(self) -> list[str]:
        """The hosts that the closing play needs: those that may fail the run, or else one to print the table."""
        planned = self.planned()
        return [entry.host for entry in self.entries(planned) if entry.state != "verified"] or planned[:1]

    def save(self, entry: Entry) -> None:
        self.write("hosts", entry.host, asdict(entry))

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

    def _path(self, section: str, key: str) -> Path:
        return self.folder / section / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
