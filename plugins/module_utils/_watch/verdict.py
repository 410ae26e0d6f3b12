"""Run the health checks within the time that Slurm gives its health check program."""

from __future__ import annotations

import time
from typing import Any, TypedDict

from .._claim import is_claimed
from .._facts.daemons import is_unkillable, pids_named
from .._facts.devices import read_devices, recall_identities
from .._facts.rails import read_links
from .._facts.secure_boot import read_secure_boot
from .._facts.shapes import Facts, Stack
from .._facts.system import read_system
from .._health.checkup import Checkup
from .._health.findings import UNKNOWN, Finding, accept, status_of, worst_first
from .._host import Host, Output

# Slurm kills the program after 60 s, and a drain must still fit in.
_SECONDS = 35


class Verdict(TypedDict):
    status: str
    findings: list[Finding]
    counts: dict[str, int | None]
    # The error counters, with their time, against which the next check judges its own.
    counters: dict[str, Any]
    notes: list[str]


class _TimedCheckup(Checkup):
    """A checkup whose commands all share one deadline."""

    def __init__(self, host: Host, facts: Facts, options: dict[str, Any], suspicious: bool) -> None:
        super().__init__(host, facts, options)
        self.deadline, self.timeout = time.monotonic() + _SECONDS, options["timeout"]
        self.suspicious = suspicious

    def ask(self, argv: list[str]) -> Output:
        name = argv[2 if argv[0] == "chroot" else 0].rpartition("/")[2]
        # Each check would add another process that can't be killed.
        if self.suspicious and (pid := self._unkillable(name)):
            return Output(None, "", f"an earlier {name} ({pid}) was killed, and is still in the kernel")
        self.options["timeout"] = max(1, min(self.timeout, round(self.deadline - time.monotonic())))
        return super().ask(argv)

    def _unkillable(self, name: str) -> str | None:
        return next((pid for pid, _name in pids_named(self.host, [name[:15]]) if is_unkillable(self.host, pid)), None)


def judge(host: Host, settings: dict[str, Any], last: Verdict | None, remember: bool) -> Verdict:
    options = {**settings, "since": last["counters"] if last else {}}
    checkup = _TimedCheckup(host, _facts(host), options, suspicious=bool(last and _is_unsure(last)))
    result = checkup.run()
    if remember:
        checkup.remember_hardware()
    findings = worst_first(accept(result["findings"], settings["ignore"]))
    counts, counters = result["counts"], result["counters"]
    return Verdict(status=status_of(findings), findings=findings, counts=counts, counters=counters, notes=[])


def _is_unsure(verdict: Verdict) -> bool:
    return any(each["severity"] == UNKNOWN for each in verdict["findings"])


def _facts(host: Host) -> Facts:
    """Gather only the facts that the checks read. The installed packages only matter where two vendors share a host."""
    system, stack = read_system(host), Stack(testing=is_claimed(host))
    devices = read_devices(host, system["platform"], system["bare_metal"], stack)
    if len({gpu["vendor"] for gpu in devices["accelerators"]}) > 1:
        from .._facts.stack import read_stack

        stack = read_stack(host, system["os"])
        devices = read_devices(host, system["platform"], system["bare_metal"], stack)
    recall_identities(host, system["system_uuid"], devices)
    links = read_links(host, devices, has_controller=False)
    return {**system, **devices, "secure_boot": read_secure_boot(host), "rdma_links": links, "stack": stack}
