"""How far a rollout has come, and how long the rest may take."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from .._base.ledger import Ledger
from .._base.phrases import span
from .._base.task import Task
from .entries import Entry


class Pace:
    """The count of one schedule's turns, which all forks share."""

    def __init__(self, ledger: Ledger, schedule: str) -> None:
        self._ledger, self._schedule = ledger, schedule
        self._began: float | None = None

    def start(self, waves: Sequence[Sequence[str]]) -> None:
        counts = {"total": sum(map(len, waves)), "begun": 0, "done": 0, "seconds": 0, "waves_left": len(waves)}
        self._ledger.write("pace", self._schedule, counts)

    def begin(self, task: Task) -> None:
        """A host that has given its place up and gets another is counted once."""
        if self._began is None:
            counts = self._add(begun=1)
            task.turn({**_event(counts), "ended": False, "text": f"node {counts['begun']} of {counts['total']}"})
        self._began = time.monotonic()

    def end(self, task: Task, entry: Entry) -> None:
        if self._began is None:
            return
        seconds = time.monotonic() - self._began
        event = _event(self._add(done=1, seconds=seconds, waves_left=-1 / entry.wave))
        state, reason = entry.outcome
        text = f"{state} after {span(seconds)}; {event['done']} of {event['total']} done"
        if event["left"] and not self._ledger.halted():
            text += f", about {span(event['left'])} left"
        task.turn({**event, "ended": True, "state": state, "reason": reason, "text": text})

    @property
    def has_begun(self) -> bool:
        return self._began is not None

    def _add(self, **more: float) -> dict[str, Any]:
        with self._ledger.lock(f"pace {self._schedule}"):
            counts = self._ledger.read("pace", self._schedule)
            counts.update({key: counts[key] + value for key, value in more.items()})
            self._ledger.write("pace", self._schedule, counts)
        return dict(counts)


def _event(counts: dict[str, Any]) -> dict[str, Any]:
    """Each wave is expected to take as long as the turns so far."""
    known = 0 < counts["done"] < counts["total"]
    left = counts["seconds"] / counts["done"] * counts["waves_left"] if known else None
    return {"done": counts["done"], "total": counts["total"], "left": left}
