"""A node's faults and remedies, as the playbook repair stores them on the host or on its Node."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from typing import TypedDict

from ...module_utils._errors import FleetError, newer_format

FORMAT = 1
MOST_CASES = 20
WINDOW_SECONDS = 3 * 24 * 3600
# A case's states. It has ended in all but the first two.
OPEN, HANDED_OVER, REPAIRED, SERVICED, RETURNED = "open", "handed over", "repaired", "serviced", "returned by hand"


class Fault(TypedDict):
    check: str
    device: str
    summary: str


class Part(TypedDict):
    address: str
    serial: str | None
    seat: str | None


@dataclass
class RemedyStep:
    """One remedy. It is stored before it begins, and has no `outcome` until it has ended."""

    remedy: str
    time: int
    boot_id: str
    outcome: str = ""
    # A remedy that could not be applied, or that only finishes a hung one, is no attempt.
    counts: bool = True


@dataclass
class Case:
    """One time out of service. Times are seconds since the epoch."""

    began: int
    faults: list[Fault]
    # The faulty accelerators, and the serials of all that the machine had.
    parts: list[Part] = field(default_factory=list)
    serials: list[str] = field(default_factory=list)
    boot_id: str = ""
    steps: list[RemedyStep] = field(default_factory=list)
    state: str = OPEN
    # Why it was handed over, or what its retest was.
    reason: str = ""
    # Its evidence has been collected; the webhook has its hand-over; it has passed its retest.
    collected: bool = False
    notified: bool = False
    passed: bool = False
    # A reboot that we can't give it is all that it was handed over for.
    awaits_reboot: bool = False
    # A person has worked on it since, so its remedies and all before no longer count.
    serviced: bool = False
    ended: int | None = None


@dataclass
class History:
    """A node's cases. `run` is the run that wrote it last."""

    cases: list[Case] = field(default_factory=list)
    run: str = ""

    @classmethod
    def parse(cls, text: str | None, where: str) -> History:
        if not text:
            return cls()
        try:
            stored = json.loads(text)
            if stored["format"] <= FORMAT:
                cases = [
                    Case(**{**each, "steps": [RemedyStep(**step) for step in each["steps"]]})
                    for each in stored["cases"]
                ]
                if not all(map(_is_sound, cases)):
                    raise ValueError
                return cls(cases, stored["run"])
        except (ValueError, TypeError, KeyError, RecursionError):
            raise FleetError(f"{where} is damaged. Remove it, which also forgets the node's remedies.") from None
        raise newer_format(where)

    def text(self) -> str:
        cases = [asdict(case) for case in self.cases[-MOST_CASES:]]
        return json.dumps({"format": FORMAT, "run": self.run, "cases": cases}, separators=(",", ":"))

    @property
    def current(self) -> Case | None:
        return next((case for case in self.cases[-1:] if case.ended is None), None)

    def attempts(self, now: float, serials: Iterable[str] = ()) -> int:
        """The remedies of the last three days, but for those of a part that is no longer among `serials`."""
        present, count = set(serials), 0
        for case in takewhile(lambda case: not case.serviced, reversed(self.cases)):
            faulty = {part["serial"] for part in case.parts}
            gone = case.ended and present and faulty and None not in faulty and not faulty & present
            count += 0 if gone else sum(step.counts and step.time > now - WINDOW_SECONDS for step in case.steps)
        return count

    def unproven(self) -> list[str]:
        """The checks that have failed since the node last passed a retest."""
        since = takewhile(lambda case: case is self.current or not case.passed, reversed(self.cases))
        return [fault["check"] for case in since for fault in case.faults]


def _is_sound(case: Case) -> bool:
    times = [case.began, case.ended or 0, *(step.time for step in case.steps)]
    texts = [
        *(case.state, case.reason, case.boot_id, *case.serials),
        *(text for step in case.steps for text in (step.remedy, step.outcome)),
        *(text for fault in case.faults for text in (fault["check"], fault["device"], fault["summary"])),
        *(text or "" for part in case.parts for text in (part["address"], part["serial"], part["seat"])),
    ]
    return all(isinstance(time, int) for time in times) and all(isinstance(text, str) for text in texts)
