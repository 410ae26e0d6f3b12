"""Ask Slurm, and change a node's state, with Slurm's own programs on this host."""

from __future__ import annotations

import os
import re
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from .._errors import FleetError
from .._facts.shapes import SlurmFacts
from .._host import Host

# How the reasons begin for which we take a node out.
MARK = "accel.fleet "
CHECK, QUARANTINE = f"{MARK}check", f"{MARK}quarantine"
MAINTENANCE = f"{MARK}maintenance"
# A repair is at work on the node; and it waits for a repair, or for a person.
IN_REPAIR, FOR_REPAIR = f"{MAINTENANCE} for repair", f"{QUARANTINE} (repair)"
# Slurm's own reasons for a node whose devices are not as configured. A person's may begin with `gres/gpu` too.
MISCOUNTED = re.compile(
    r"gres/gpu\S* count (reported lower than configured|too low|changed and jobs are using them) \("
)
_CONFIGLESS = "/run/slurm/conf/slurm.conf"
# A login's own settings would change what the programs print.
_UNSET = ("SINFO_PARTITION", "SINFO_SORT", "SINFO_FORMAT")


class SlurmError(FleetError):
    """One of Slurm's programs has failed."""


class NodeState(NamedTuple):
    """A node as sinfo shows it. `state` ends in `*` while it does not answer, and `since` is its reason's time."""

    name: str
    hostname: str
    state: str
    sockets: str
    cores: str
    gres: str
    since: str
    reason: str

    @property
    def is_out(self) -> bool:
        return self.state.startswith(("drain", "fail", "inval", "down")) or self.reason != "none"

    @property
    def is_held(self) -> bool:
        """Whether it is out for a fault that we found."""
        return self.reason.startswith((CHECK, QUARANTINE))

    @property
    def gpus(self) -> list[str]:
        """Its entries of Gres that are GPUs, without their sockets."""
        return sorted(entry for entry in re.sub(r"\([^)]*\)", "", self.gres).split(",") if entry.startswith("gpu:"))


def names_of(hostname: str, given: Sequence[str], hosts: Mapping[str, str], fqdn: Callable[[], str]) -> list[str]:
    """A host's names in Slurm: several where it runs several slurmd.

    `given` are those that its slurmd was started with, and `hosts` has each node's NodeHostname.
    """
    if known := [node for node in given if node in hosts]:
        return known
    hosts = {node: host.lower() for node, host in hosts.items()}
    short = hostname.partition(".")[0].lower()
    alike = {node: host for node, host in hosts.items() if host.partition(".")[0] == short}
    if len(set(alike.values())) > 1:
        own = {hostname.lower(), fqdn().strip().lower()}
        alike = {node: host for node, host in alike.items() if host in own}
    found = list(alike) or [node for node, host in hosts.items() if node.lower() == short or host == "localhost"]
    if not found:
        raise SlurmError(f"sinfo lists no node that is surely the host {hostname}.")
    return found


def fleet_size(nodes: Sequence[NodeState]) -> int:
    """The nodes of which a cap on quarantine is a share: those with GPUs, or all where Slurm knows none."""
    return sum(bool(node.gpus) for node in nodes) or len(nodes)


class Client:
    """Runs Slurm's programs on this host. `facts` is the fact `slurm`, or its like for slurmctld."""

    def __init__(self, host: Host, facts: SlurmFacts, timeout: float = 60) -> None:
        self.host, self.facts, self.timeout = host, facts, timeout
        for name in _UNSET:
            os.environ.pop(name, None)

    @property
    def is_configless(self) -> bool:
        return self.known_config == _CONFIGLESS

    @property
    def config(self) -> str:
        """The slurm.conf that this host's daemon reads."""
        return self.known_config or self.shown("SLURM_CONF")

    @property
    def known_config(self) -> str | None:
        """The slurm.conf that this host's daemon reads, as far as it can be told without asking the controller."""
        if self.facts.get("configless"):
            return _CONFIGLESS
        prefix = os.path.dirname(self.facts.get("programs") or "/usr/bin")
        usual = [f"{prefix}/etc/slurm.conf", "/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", _CONFIGLESS]
        return self.facts.get("config") or next(filter(self.host.exists, usual), None)

    def program(self, name: str, folder: str = "bin") -> str:
        prefix = os.path.dirname(self.facts.get("programs") or "/opt/slurm/bin")
        return self.host.which(f"{prefix}/{folder}/{name}") or name

    def run(self, name: str, *arguments: str, config: str | None = None, node: str = "") -> str:
        config = config or (_CONFIGLESS if self.facts.get("configless") else self.facts.get("config"))
        env = {"SLURM_TIME_FORMAT": "%s", "SLURM_CONF": config, "SLURMD_NODENAME": node}
        output = self.host.run([self.program(name), *arguments], self.timeout, {k: v for k, v in env.items() if v})
        if not output.ok:
            raise SlurmError(f"`{name} {' '.join(arguments[:2])}` failed: {output.reason.rstrip('.')}.")
        return output.out

    def shown(self, key: str) -> str:
        """A value that the running controller has."""
        return "".join(re.findall(rf"^{key} *= *(.*)$", self.run("scontrol", "show", "config"), re.MULTILINE)[:1])

    def release(self) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", self.run("scontrol", "--version"))[:2]]

    def nodes(self, *names: str) -> list[NodeState]:
        """All nodes that are in a partition, or those named."""
        chosen = [f"--nodes={','.join(names)}"] if names else []
        listing = self.run("sinfo", "--all", "--noheader", "--Node", *chosen, "--format=%N|%n|%T|%X|%Y|%G|%H|%E")
        rows = (line.split("|", 7) for line in listing.splitlines() if line.count("|") >= 7)
        return list({row[0]: NodeState(*row) for row in rows}.values())

    def own(self, nodes: Sequence[NodeState]) -> list[NodeState]:
        hosts = {node.name: node.hostname for node in nodes}
        given = self.facts.get("nodes", [])
        names = names_of(os.uname().nodename, given, hosts, lambda: self.host.ask("hostname", "-f").out)
        return [node for node in nodes if node.name in names]

    def update(self, node: str, state: str, reason: str = "") -> None:
        self.run("scontrol", "update", f"NodeName={node}", f"State={state}", *([f"Reason={reason}"] if reason else []))

    def _closed(self, node: NodeState) -> str:
        """What keeps jobs off a node that has no reason of its own."""
        if node.state.startswith("maint") or node.state.endswith("$"):
            return "it is reserved for maintenance"
        partitions = self.run("sinfo", "--all", "--noheader", "--Node", f"--nodes={node.name}", "--format=%a").split()
        return "" if "up" in partitions else "none of its partitions is up"

    def standing(self) -> dict[str, Any]:
        """This host's nodes, and those of its cluster that are out for faults. The first name tells clusters apart."""
        nodes = self.nodes()
        own = [
            {
                "name": node.name,
                "state": node.state,
                "reason": node.reason,
                "out": node.is_out,
                "held": node.is_held,
                "closed": self._closed(node),
            }
            for node in self.own(nodes)
        ]
        repairs = {
            node.name: {"reason": node.reason, "since": int(node.since) if node.since.isdigit() else 0}
            for node in nodes
            if node.reason.startswith((IN_REPAIR, FOR_REPAIR))
        }
        first, held = min(node.name for node in nodes), sum(node.is_held for node in nodes)
        return {"nodes": own, "first": first, "held": held, "repairs": repairs}
