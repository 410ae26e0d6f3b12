"""What Slurm and a hook share: a file on the host says that we have drained it, should this run be killed."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import ClassVar

from ....module_utils._claim import DRAINED
from ....module_utils._errors import FleetError, newer_format
from ....module_utils._facts.shapes import Facts
from ..._base.nested import dig
from ..._config.policy import Policy
from ..census import census
from ..errors import Deferred
from .base import LATER, Result, Scheduler, Shell, named, said

FORMAT = 2
STAYS_DRAINED = "The host stays drained."
WRITE = 'printf "%s\\n" "$2" > "$1.new" && sync "$1.new" && mv "$1.new" "$1"'


@dataclass(frozen=True)
class DrainMark:
    """The file's content. Format 1 was the device counts alone."""

    hardware: dict[str, int] = field(default_factory=dict)
    # Who drained the host, if that is known.
    by: str | None = None
    touched: bool = True
    # It is out for tests, which change nothing on it.
    for_tests: bool = False
    # It is out only for Slurm to learn its devices.
    for_slurm: bool = False
    for_repair: bool = False

    @classmethod
    def read(cls, shell: Shell, plan: Result) -> DrainMark | None:
        """The host's mark, or None. One that is empty or damaged expects no devices, and counts as touched."""
        if not dig(plan, "ansible_facts", "accel", "stack", "drained"):
            return None
        try:
            stored = dict(json.loads(shell.shell('cat "$1"', DRAINED)["stdout"]))
            if "format" not in stored:
                return cls(stored)
            if stored["format"] <= FORMAT:
                purposes = (stored.get(key, False) for key in ("for_tests", "for_slurm", "for_repair"))
                return cls(dict(stored["hardware"]), stored["by"], stored["touched"], *purposes)
        except (ValueError, TypeError, KeyError):
            return cls()
        raise newer_format(DRAINED)


class Marked(Scheduler):
    """A scheduler whose drain is marked by a file on the host.

    Subclasses write `drain` and `resume`. `look` plans the host again, which shows the processes on it now.
    """

    name: ClassVar[str]
    # How many hosts may be out at once. Tests cost no budget, and leave it unset.
    budget: int | None = None

    def __init__(
        self,
        shell: Shell,
        policy: Policy,
        progress: Callable[[str], None],
        look: Callable[[], Result],
        facts: Facts,
        mark: DrainMark | None,
    ) -> None:
        self.host = shell
        self.policy = policy
        self.progress = progress
        self.look = look
        self.facts = facts
        self.mark = mark

    def drain(self) -> None:
        raise NotImplementedError

    def resume(self) -> str:
        raise NotImplementedError

    def is_out(self) -> bool:
        return self.mark is not None

    def was_touched(self) -> bool:
        return bool(self.mark and self.mark.touched)

    def takes_work(self) -> bool:
        return self.mark is None

    def hardware(self) -> dict[str, int] | None:
        return self.mark.hardware if self.mark and not self.mark.for_tests else None

    def take_out(self, plan: Result) -> None:
        earlier = None if self.is_borrowed() else self.mark
        for_slurm = bool(plan.get("slurm_only"))
        new = DrainMark(census(plan), self.name, touched=False, for_slurm=for_slurm, for_repair=self.for_repair)
        mark = earlier or self._write(new)
        self.drain()
        self.refuse_if_busy(self.look())
        self.confirm_out()
        self._write(replace(mark, by=self.name, touched=True, for_slurm=for_slurm))

    def refuse_if_working(self) -> None:
        """Raise Deferred if the scheduler is known to have work on the host."""

    def borrow(self) -> None:
        """Keep new work off an idle host, for tests. One that a rollout has out stays that rollout's."""
        self.refuse_if_working()
        if self.mark is None or self.is_borrowed():
            self._write(DrainMark({}, self.name, touched=False, for_tests=True))
            self.drain()

    def is_borrowed(self) -> bool:
        return bool(self.mark and self.mark.for_tests)

    def give_back(self) -> None:
        if self.is_borrowed():
            self.put_back()

    def refuse_if_busy(self, result: Result) -> None:
        # Pods are Kubernetes's to drain.
        if processes := named([each for each in result["busy"] if not each.get("pod")], self.policy.drain_ignore):
            raise Deferred(f"Its accelerators are in use by {processes}, though it is drained. {LATER}, or stop it.")

    def put_back(self) -> str:
        if self.mark is None:
            return ""
        remark = self.resume()
        self._must("Marking the host as resumed", 'rm -f "$1"', DRAINED)
        self.mark = None
        return remark

    def standing(self) -> str:
        return STAYS_DRAINED if self.mark else ""

    def is_in_repair(self) -> bool:
        return bool(self.mark and self.mark.for_repair)

    def taken_by_another(self) -> str:
        if self.mark is None or self.mark.for_repair:
            return ""
        return "a validation has it drained" if self.mark.for_tests else "the playbook nodes has it out of service"

    def _write(self, mark: DrainMark) -> DrainMark:
        self._must("Marking the host as drained", WRITE, DRAINED, json.dumps({"format": FORMAT, **asdict(mark)}))
        self.mark = mark
        return mark

    def _must(self, what: str, script: str, *arguments: str) -> None:
        outcome = self.host.shell(script, *arguments)
        if outcome["rc"]:
            raise FleetError(f"{what} failed with status {outcome['rc']}: {said(outcome)}")
