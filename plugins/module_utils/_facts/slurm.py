"""Whether Slurm gives this machine jobs, and where its programs and configuration are."""

from __future__ import annotations

import os

from .._host import Host
from .daemons import environment, is_enabled, option, processes, unit_command
from .shapes import SlurmFacts

UNIT = "slurmd.service"


def read_slurm(host: Host, daemon: str = "slurmd") -> SlurmFacts:
    """The fact `slurm`, or its like for another daemon. Jobs outlive a dead slurmd, each under a slurmstepd."""
    found = processes(host, (daemon, "slurmstepd"))
    daemons = [process for process in found if process.name == daemon]
    if not found and not is_enabled(host, f"{daemon}.service"):
        return {"present": False, "running": False, "programs": None, "config": None, "configless": False, "nodes": []}
    commands = [each.argv for each in daemons] or [unit_command(host, f"{daemon}.service")]
    started = [host.resolve(f"/proc/{process.pid}/exe") for process in found] + commands[0][:1]
    # Slurm installs its daemons in PREFIX/sbin, and its commands in PREFIX/bin.
    folders = (os.path.join(os.path.dirname(os.path.dirname(path)), "bin") for path in started if path.startswith("/"))
    inherited = environment(host, daemons[0].pid).get("SLURM_CONF") if daemons else None
    return {
        "present": True,
        "running": bool(daemons),
        "programs": next((folder for folder in folders if host.exists(f"{folder}/scontrol")), None),
        "config": option(commands[0], "-f") or inherited,
        "configless": bool(option(commands[0], "--conf-server")),
        "nodes": sorted(filter(None, (option(command, "-N") for command in commands))),
    }
