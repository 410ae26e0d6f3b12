"""Each host's entry in the ledger: where it stands in a rollout."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import Enum, IntEnum
from typing import Any

from ...module_utils._facts.shapes import Facts
from ...module_utils._resources import RailNetwork
from .._base.ledger import Ledger
from .._kube.record import NodeRecord
from .missing import shortfall
from .table import sentence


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


class Load(IntEnum):
    """What runs on a host's devices. The least loaded go first."""

    IDLE = 0
    BUSY = 1
    PROTECTED = 2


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
    # Its first plan has a change of MIG.
    divides: bool = False
    remarks: list[str] = field(default_factory=list)
    # What its row says even when it is verified.
    caveat: str = ""
    rails: RailNetwork | None = None
    manages_rails: bool = False
    record: NodeRecord | None = None
    # It has slurmd; and its turn has left it drained, until Slurm has been told of its new devices.
    in_slurm: bool = False
    held: bool = False
    may_be_held: bool = False
    # The user has run the playbook slurm, or named its tag alone.
    slurm_only: bool = False
    python: str | None = None
    boot_id: str | None = None
    # The accelerators on its bus, and how many there should be.
    accelerators: int = 0
    expected: int = 0
    # When the change began that a rollback would undo.
    changed_at: int | None = None
    # Its place in a cluster. `node` is the Node as surveyed.
    cluster: str | None = None
    node: dict[str, Any] | None = None
    cluster_size: int = 0
    cluster_out: int = 0
    # Its place in the roll. `blocker` says why it must never be disrupted.
    # `resumes` is true if an earlier run left it out of service, and `untouched` if that was before any change.
    # `out` is a sentence for its row while it is out of service.
    blocker: str | None = None
    resumes: bool = False
    untouched: bool = False
    out: str = ""
    max_unavailable: str = "1"
    zone: str | None = None
    budget: int = 1
    load: int = Load.IDLE
    # As much of its facts as it takes to ask its scheduler.
    scheduler_facts: Facts = field(default_factory=Facts)
    schedule: str = ""
    # The first host of its batch, its own number in that, how many may go at once, and how many are expected with it.
    batch: str = ""
    rank: int = 0
    width: int = 1
    wave: int = 1

    def __post_init__(self) -> None:
        self.phase = Phase(self.phase)  # the ledger's JSON holds it as text

    @property
    def rolls(self) -> bool:
        return self.phase is Phase.ROLLING

    @property
    def canary_key(self) -> str:
        """Shared by the hosts that one canary stands for."""
        return f"{self.schedule} {self.cluster}"

    @property
    def outcome(self) -> tuple[str, str]:
        """Its state and the reason as the table gives them, with missing devices and whether it is out of service."""
        missing = shortfall(self.accelerators, self.expected)
        out = "" if self.out.lower().rstrip(".") in self.reason.lower() else self.out
        caveat = self.caveat if self.state == "verified" else ""
        parts = [part for part in (self.reason, missing, out, caveat) if part]
        reason = " ".join(map(sentence, parts)) if len(parts) > 1 else "".join(parts)
        return "failed" if missing else self.state, reason

    def changes_gres(self, operation: str) -> bool:
        """Whether its turn would begin a change of which Slurm must be told."""
        return self.in_slurm and self.rolls and not self.resumes and (self.divides or operation == "uninstall")

    def cancel_turn(self) -> None:
        if self.rolls:
            self.phase = Phase.PLANNED


class RolloutLedger(Ledger):
    """The ledger, with the hosts' entries as objects."""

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

    def slurm_nodes(self) -> list[str]:
        return [] if self.halted() else [entry.host for entry in self.entries(self.planned()) if entry.in_slurm]

    def notable(self) -> list[str]:
        """The hosts that the closing play needs: those that may fail the run, or else one to print the table."""
        planned = self.planned()
        return [entry.host for entry in self.entries(planned) if entry.outcome[0] != "verified"] or planned[:1]

    def save(self, entry: Entry) -> None:
        self.write("hosts", entry.host, asdict(entry))
