"""A host whose work nobody can stop for us."""

from __future__ import annotations

from ..._config.policy import Policy
from ..errors import Deferred
from .base import LATER, Result, Scheduler, named


class Nobody(Scheduler):
    """Stands in where a host has no scheduler. The host is disturbed only while no process has an accelerator."""

    def __init__(self, policy: Policy) -> None:
        self.ignored = policy.drain_ignore

    def take_out(self, plan: Result) -> None:
        self.refuse_if_busy(plan)

    def refuse_if_busy(self, result: Result) -> None:
        if processes := named(result["busy"], self.ignored):
            raise Deferred(f"Its accelerators are in use by {processes}. {LATER}, or set accel_drain_hook.")
