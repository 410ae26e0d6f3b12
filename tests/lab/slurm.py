"""A lab's Slurm cluster: Debian's slurmctld, slurmd and munge, on the machines that have the key `slurm`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from .errors import LabError, wait_for
from .guest.files import Data, put, save
from .image import addition, give_to_node

if TYPE_CHECKING:
    from .node import Node

PARTS = ("controller", "node")
SETUPS = ("copies", "shared", "configless")
PACKAGES = ("slurmctld", "slurmd", "slurm-client", "munge")
FOLDERS = ("etc/munge", "etc/slurm", "lib", "usr/bin", "usr/lib", "usr/sbin")

# A node has no cgroup controllers to give to jobs. There is no GresTypes: telling Slurm of the GPUs is the site's job.
SETTINGS = """ClusterName=lab
SlurmUser=slurm
AuthType=auth/munge
CredType=cred/munge
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
MailProg=/bin/true
PartitionName=all Nodes=ALL Default=YES
"""


def check(machines: Mapping[str, Data]) -> None:
    """Refuse machines whose `slurm` keys do not make one cluster."""
    parts = {name: machine["slurm"] for name, machine in machines.items() if machine["slurm"] is not None}
    for name, part in parts.items():
        if part not in PARTS:
            raise LabError(f"slurm of machine {name} must be controller or node, not {part!r}.")
        if machines[name]["slurm_files"] not in SETUPS:
            raise LabError(f"slurm_files of machine {name} must be one of {', '.join(SETUPS)}.")
    controllers = [name for name, part in parts.items() if part == "controller"]
    if parts and len(controllers) != 1:
        raise LabError(
            f"Exactly one machine must have `slurm: controller`. These have it: {', '.join(controllers) or 'none'}."
        )


def configuration(machines: Mapping[str, Data]) -> str:
    """The text of slurm.conf, which is the same on every member."""
    members = [machine for machine in machines.values() if machine["slurm"]]
    (controller,) = (machine for machine in members if machine["slurm"] == "controller")
    lines = [f"SlurmctldHost={controller['name']}({controller['address']})"]
    if controller["slurm_files"] == "configless":
        lines.append("SlurmctldParameters=enable_configless")
    for machine in members:
        size = f"Sockets=2 CoresPerSocket={machine['cpus'] // 2} RealMemory={machine['memory_gb'] * 1024}"
        lines.append(f"NodeName={machine['name']} NodeAddr={machine['address']} {size}")
    return "\n".join([*lines, SETTINGS])


def seed(node: Node, machines: Mapping[str, Data]) -> None:
    """Put what guest/slurm.py installs into a member's seed folder."""
    if machines[node.name]["slurm"]:
        put(node.shared / "seed/slurm.conf", configuration(machines))
        shutil.copy(addition("slurm", PACKAGES, FOLDERS), node.shared / "seed")
        if other_release := os.environ.get("LAB_SLURM"):
            shutil.copy(other_release, node.shared / "seed/slurm-release.tar")
        (controller,) = (machine for machine in machines.values() if machine["slurm"] == "controller")
        save(node.shared / "seed/slurm.json", {key: controller[key] for key in ("slurm_files", "address")})
        # The supervisor shows this folder to every member as /etc/slurm.
        if controller["slurm_files"] == "shared" and not (folder := node.folder.parents[1] / "slurm").exists():
            put(folder / "slurm.conf", configuration(machines))
            give_to_node(folder)


def wait_idle(nodes: Sequence[Node]) -> None:
    """Wait until every member has registered with the controller."""
    for node in nodes:
        if node.machine["slurm"]:
            try:
                wait_for(partial(_is_taken, node), f"Slurm to take {node.name}", pause=0.5)
            except LabError as error:
                said = node.run("sinfo --list-reasons; journalctl --lines=20 -u munge -u slurmd -u slurmctld").stdout
                raise LabError(f"{error}\n{said}") from None


def _is_taken(node: Node) -> bool:
    state = node.run(f"sinfo --noheader --nodes={node.name} --format=%T").stdout.strip()
    # The first start of slurmd reports a boot, and a controller that has already heard from the node sets it down.
    if state == "down":
        node.run(f"scontrol update NodeName={node.name} State=RESUME")
    return state == "idle"
