"""A compute node's part in fitting its GPUs into Slurm."""

from __future__ import annotations

import os
import re
import time
from typing import Any

from .._errors import FleetError
from .._facts import ownership
from .._facts.daemons import processes
from .._facts.gather import gather
from .._facts.rails import rails_of
from .._facts.slurm import UNIT, read_slurm
from .._host import Host, poll
from . import advice, candidate, devices, progress
from .client import MISCOUNTED, Client, NodeState
from .files import Ours, SlurmFiles, by_node, digest, gres_of

# How long a network file system may go on showing a file's earlier text.
_CACHE_SECONDS = 70


class ComputeNode:
    def __init__(self, host: Host, timeout: int) -> None:
        self.host, self.timeout = host, timeout
        self.client = Client(host, read_slurm(host))

    def survey(self) -> dict[str, Any]:
        """Its names and devices. `lines` is None where they can't be described, and `cause` says why."""
        facts, files = gather(self.host), self._files()
        own = self.client.own(self.client.nodes())
        gpus = ownership.own_devices(facts)["accelerators"]
        found: dict[str, Any] = {"lines": [], "domain": None, "cause": ""}
        if gpus and own[1:]:
            found.update(lines=None, cause="it runs several slurmd, and only you know which has which GPU")
        elif gpus:
            try:
                found.update(devices.describe(self.host, gpus, own[0])._asdict())
            except FleetError as error:
                found.update(lines=None, cause=str(error).rstrip("."))
        return {
            **found,
            "names": [node.name for node in own],
            "cluster": files.setting("clustername").lower(),
            "gres": own[0].gpus,
            "rails": bool(rails_of(facts)),
            "has_check": bool(facts["stack"]["check"]),
            "may_restart": self._spares_jobs(),
            "files": digest(files.ours) if not files.changes(files.ours) else "",
            "progress": progress.read(self.host),
            "notes": list(advice.on_node(self.host, self.client)) if gpus else [],
        }

    def check(self, name: str, ours: Ours, check_mode: bool) -> dict[str, Any]:
        """Have slurmd try the new files, and remember the node's reason, which Slurm may replace with its own."""
        files, lines = self._files(), by_node(ours["gres"]).get(name, [])
        if not self._is_behind(name, ours):
            return {}
        if name not in files.nodes():
            raise FleetError(f"{files.path} lacks the node {name}. Give this host the controller's file.")
        with candidate.tried(files, ours) as path:
            output = self.host.run([self.client.program("slurmd", "sbin"), "-G", "-f", path, "-N", name], 120)
        said = (output.out + output.err).splitlines()
        listed = sum(int(count) for line in said for count in re.findall(r"Name=gpu .*?Count=(\d+)", line))
        if not output.ok or listed != len(lines):
            complaints = " ".join(line for line in said if re.search("error|fatal", line))[-600:] or output.reason
            raise FleetError(f"`slurmd -G` takes {listed} of the {len(lines)} GPUs in the new files: {complaints}")
        if not check_mode and "reason" not in progress.read(self.host):
            progress.update(self.host, reason=self._state(name).reason)
        return {}

    def write(self, name: str, ours: Ours, check_mode: bool) -> dict[str, Any]:
        """Bring its own copy of the files in line, if it has one, and have slurmd read them."""
        if self.client.is_configless:
            return {}
        deadline = time.monotonic() + _CACHE_SECONDS
        while (changes := (files := self._files()).changes(ours)) and not check_mode:
            if os.access(os.path.dirname(files.path), os.W_OK) or time.monotonic() > deadline:
                candidate.write(files, changes)
                break
            time.sleep(2)
        return {"written": list(changes), **({} if check_mode else self._restart(name, ours))}

    def finish(self, name: str, ours: Ours, check_mode: bool) -> dict[str, Any]:
        """Wait until Slurm has the node with its devices, and undo the drain that Slurm may have made meanwhile."""
        earlier, lines = progress.read(self.host).get("reason"), by_node(ours["gres"]).get(name, [])
        if check_mode or not (earlier or self._is_behind(name, ours)):
            return {}
        result = self._restart(name, ours) if self.client.is_configless else {}
        wanted = sorted(filter(None, gres_of(lines).split(",")))
        problem = poll(lambda: self._problem(name, wanted), lambda found: not found, self.timeout, pause=1)
        if problem:
            raise FleetError(
                f"Slurm has not taken {name} with its new devices: {problem} See the logs of both daemons."
            )
        if earlier and MISCOUNTED.match(self._state(name).reason):
            restores = earlier != "none" and not MISCOUNTED.match(earlier)
            self.client.update(name, "DRAIN" if restores else "RESUME", earlier if restores else "")
        progress.update(self.host, slurmd=progress.of_lines(lines), reason="")
        return result

    def _problem(self, name: str, wanted: list[str]) -> str:
        try:
            self.client.run("scontrol", "show", "slurmd", node=name)
            state = self._state(name)
        except FleetError as error:
            return str(error)
        if state.state.startswith(("inval", "unk")) or state.state.endswith("*") or state.gpus != wanted:
            return f"it is {state.state} with the Gres {state.gres}, for the reason: {state.reason}."
        return ""

    def _files(self) -> SlurmFiles:
        return SlurmFiles(self.host, self.client.config)

    def _state(self, name: str) -> NodeState:
        return self.client.nodes(name)[0]

    def _is_behind(self, name: str, ours: Ours) -> bool:
        return progress.read(self.host).get("slurmd", "") != progress.of_lines(by_node(ours["gres"]).get(name, []))

    def _spares_jobs(self) -> bool:
        """Whether the jobs would outlive a restart of slurmd."""
        shown = self.host.ask("systemctl", "show", "--property=KillMode,ActiveState", UNIT).out.split()
        idle = not any("[" in step.argv[0] for step in processes(self.host, ["slurmstepd"]))
        return "ActiveState=active" in shown and (idle or "KillMode=process" in shown)

    def _restart(self, name: str, ours: Ours) -> dict[str, Any]:
        if not self._is_behind(name, ours):
            return {}
        self.host.run(["systemctl", "reset-failed", UNIT])
        self.host.must("restart slurmd", ["systemctl", "restart", UNIT], 600)
        return {"restarted": True}
