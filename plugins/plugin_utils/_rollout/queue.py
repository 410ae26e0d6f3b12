"""Which host of a batch starts next, so that the budget stays full.

Ansible gives each host a fork as one comes free. The forks that wait and those at work share one entry of the ledger.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from .._base.ledger import Ledger
from .._base.phrases import abridged
from .._base.waiting import wait_for
from .._disruption.errors import Deferred, GaveWay, check_alive
from .._disruption.schedulers.marked import STAYS_DRAINED
from .entries import Entry, Load

# A host waits for a place. Or it has one: it takes its Lease, which the cluster's budget may hold up; is at work;
# waits, closed to new work, for protected work to end; is giving its place up; or has ended and stays out of service.
QUEUED, CLAIMING, CROWDED, WORKING = "queued", "claiming", "crowded", "working"
AWAITING, LEAVING, OUT = "awaiting", "leaving", "out"

_POLL_SECONDS = 0.1
_LOOK_SECONDS = 5
# How long a host waits for those before it, whose forks may be slower to start.
_GRACE_SECONDS = 3


@dataclass
class Member:
    rank: int
    zone: str | None
    protected: bool
    state: str = QUEUED


@dataclass
class Queue:
    """The hosts of a batch that have a fork now, or stay out. `arrived` counts those that are done too."""

    members: dict[str, Member] = field(default_factory=dict)
    arrived: int = 0

    def having(self, *states: str) -> list[Member]:
        return [member for member in self.members.values() if member.state in states]

    @property
    def placed(self) -> list[Member]:
        return self.having(CLAIMING, CROWDED, WORKING, AWAITING, LEAVING, OUT)

    def has_room_for(self, member: Member, width: int) -> bool:
        return len(self.placed) < width and all(other.zone == member.zone for other in self.placed)

    def is_next(self, member: Member, width: int) -> bool:
        """Leases are taken by one host at a time, so that none overtakes another for good."""
        zones = {other.zone for other in self.placed}
        first = min(self.having(QUEUED), key=lambda each: (each.protected, each.zone not in zones, each.rank))
        return first is member and self.has_room_for(member, width) and not self.having(CLAIMING, CROWDED)

    def expects_earlier(self, member: Member) -> bool:
        return self.arrived - sum(other.rank >= member.rank for other in self.members.values()) < member.rank

    def wants_a_place(self, width: int) -> bool:
        """Whether a host could start at once if one more place were given up."""
        ready = [member for member in self.having(QUEUED, CROWDED) if not member.protected]
        free = 0 if self.having(CROWDED) else max(0, width - len(self.placed))
        starting = min(free, sum(self.has_room_for(member, width) for member in ready))
        return len(ready) - starting > len(self.having(LEAVING))


class Place:
    """One host's way through its batch's queue."""

    def __init__(self, ledger: Ledger, entry: Entry) -> None:
        self._ledger, self._entry = ledger, entry
        self._key = f"{entry.schedule} {entry.batch}"
        # The seconds that it has waited for protected work in places that it gave up, and since when it waits now.
        self._waited = 0.0
        self._since: float | None = None

    def __enter__(self) -> Place:
        with self._changing() as queue:
            entry = self._entry
            queue.members[entry.host] = Member(entry.rank, entry.zone, protected=entry.load == Load.PROTECTED)
            queue.arrived += 1
        return self

    def __exit__(self, *error: object) -> None:
        with self._changing() as queue:
            if self._entry.held or STAYS_DRAINED in self._entry.out:
                self._own(queue).state = OUT
            else:
                del queue.members[self._entry.host]

    def take(self, has_protected_work: Callable[[], bool]) -> bool:
        """Wait for a place. False if the run was halted first."""
        began = looked = time.monotonic()
        while True:
            check_alive()
            with self._changing() as queue:
                # Under the lock: a host that fails halts the run before it leaves the queue.
                if self._ledger.halted():
                    return False
                own = self._own(queue)
                in_order = time.monotonic() - began > _GRACE_SECONDS or not queue.expects_earlier(own)
                if in_order and queue.is_next(own, self._width):
                    own.state = CLAIMING
                    return True
                if not queue.has_room_for(own, self._width) and queue.placed == queue.having(OUT):
                    out = [host for host, member in queue.members.items() if member.state == OUT]
                    raise Deferred(f"the budget was taken by {abridged(out, 3, ', ')}. Run again")
            if (own.protected or queue.having(AWAITING)) and time.monotonic() - looked > _LOOK_SECONDS:
                self._become(QUEUED, has_protected_work())
                looked = time.monotonic()
            time.sleep(_POLL_SECONDS)

    def claim(self, attempt: Callable[[], Sequence[str]], wait_and_claim: Callable[[], None]) -> bool:
        """Take the Node's Lease. False if the run was halted first.

        Other runs and operators have places too. No time-out runs while turns of our own may yet make room.
        """
        claimed = False

        def blockers() -> Sequence[str]:
            nonlocal claimed
            with self._changing() as queue:
                if self._ledger.halted() or not queue.having(WORKING, AWAITING, LEAVING):
                    return []
            blocked = attempt()
            claimed = not blocked
            self._become(CROWDED if blocked else CLAIMING)
            return blocked

        wait_for("room in the disruption budget", blockers, float("inf"))
        if not claimed and not self._ledger.halted():
            wait_and_claim()
            claimed = True
        return claimed

    def begin(self) -> None:
        self._become(WORKING)

    def mind(self, work: Sequence[str], timeout: int) -> None:
        """Take note of the protected work that the host waits for. Raises GaveWay if another should have its place."""
        now = time.monotonic()
        self._since = (self._since or now) if work else None
        if self._since and self._waited and self._waited + now - self._since >= timeout:
            raise Deferred(
                f"Waited {timeout} s for protected work to end: {abridged(work, 10)}. "
                "Run again later, or raise accel_protected_timeout."
            )
        with self._changing() as queue:
            wanted = bool(work) and bool(self._ledger.halted() or queue.wants_a_place(self._width))
            self._own(queue).state = LEAVING if wanted else AWAITING if work else WORKING
        if wanted:
            self._waited, self._since = self._waited + now - (self._since or now), None
            raise GaveWay(f"it has {abridged(work, 3)}")

    def give_up(self) -> None:
        self._become(QUEUED, protected=True)

    @property
    def _width(self) -> int:
        """Hosts go singly until one has come through. The first may have been left pending."""
        return self._entry.width if self._ledger.read("proven", self._entry.canary_key) else 1

    def _own(self, queue: Queue) -> Member:
        return queue.members[self._entry.host]

    def _become(self, state: str, protected: bool | None = None) -> None:
        with self._changing() as queue:
            own = self._own(queue)
            own.state, own.protected = state, own.protected if protected is None else protected

    @contextmanager
    def _changing(self) -> Iterator[Queue]:
        with self._ledger.lock(f"queue {self._key}"):
            stored = self._ledger.read("queues", self._key) or asdict(Queue())
            queue = Queue({host: Member(**each) for host, each in stored["members"].items()}, stored["arrived"])
            try:
                yield queue
            finally:
                if asdict(queue) != stored:
                    self._ledger.write("queues", self._key, asdict(queue))
