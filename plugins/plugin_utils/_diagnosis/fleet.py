"""Join what SSH, the clusters and validation saw into one verdict for each machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._health.findings import DEGRADED, UNKNOWN, Finding, finding, status_of, worst_first
from .._base.nested import dig

UNREACHABLE = "unreachable"


@dataclass
class MachineHealth:
    """One machine's health. `host` is what SSH gave and `node` what its cluster gave; either may be empty."""

    name: str
    cluster: str | None = None
    host: Mapping[str, Any] = field(default_factory=dict)
    node: Mapping[str, Any] = field(default_factory=dict)
    validation: Mapping[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def checked_over_ssh(self) -> bool:
        return bool(self.host.get("health"))

    @property
    def slurm(self) -> Mapping[str, Any]:
        """What Slurm says of it. Empty for a host without slurmd."""
        return (self.host.get("health") or {}).get("slurm") or {}

    @property
    def held_in_slurm(self) -> list[str]:
        """Our reasons for which it is drained for a fault."""
        return [node["reason"] for node in self.slurm.get("nodes", []) if node["held"]]

    @property
    def open_in_slurm(self) -> bool:
        return any(not node["out"] for node in self.slurm.get("nodes", []))

    @property
    def state(self) -> str:
        status = status_of(self.findings)
        return UNREACHABLE if status == UNKNOWN and self.host.get("unreachable") else status


def machines(snapshot: Mapping[str, Any]) -> list[MachineHealth]:
    """Every host, and every accelerator Node that is no host's."""
    clusters = snapshot["clusters"]
    nodes = {(name, node["name"]): node for name, cluster in clusters.items() for node in cluster.get("nodes", [])}
    index = defaultdict(list)
    for key, node in nodes.items():
        for identity in (node["boot_id"], node["system_uuid"], node["name"]):
            index[identity].append(key)

    found = []
    for name, host in snapshot["hosts"].items():
        match = _match(name, host, index, nodes)
        found.append(
            MachineHealth(name, match[0], host, nodes.pop(match)) if match else MachineHealth(name, None, host)
        )
    found += [MachineHealth(name, cluster, {}, node) for (cluster, name), node in nodes.items() if node["vendor"]]
    for machine in found:
        if machine.cluster:
            machine.validation = dig(clusters[machine.cluster], "validation", "nodes", machine.node["name"], default={})
        machine.validation = _over_ssh(machine, snapshot) or machine.validation
        machine.findings = worst_first(_findings(machine))
    return found


def _over_ssh(machine: MachineHealth, snapshot: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """What was saved of a host's tests, unless another machine has its name now, or its cluster has tested it."""
    saved = dig(snapshot, "validation", "nodes", machine.name, default={}) if machine.host else {}
    facts = machine.host.get("facts") or {}
    uid = facts.get("system_uuid") or facts.get("hostname")
    replaced = uid and saved.get("uid", uid) != uid
    return None if replaced or "smoke" in machine.validation else saved


def _match(name: str, host: Mapping[str, Any], index: Mapping[str, list], nodes: Mapping) -> tuple[str, str] | None:
    """Match a host to its Node.

    Cloned machines share a system UUID and clusters share names, so only a unique match counts.
    """
    facts = host.get("facts") or {}
    if host.get("node_name"):
        identities = [facts.get("boot_id"), host["node_name"]]
    elif facts:
        identities = [facts.get("boot_id"), facts.get("system_uuid")]
    else:
        identities = [name, name.split(".")[0]]
    for identity in filter(None, identities):
        keys = index.get(identity, [])
        keys = [key for key in keys if key[0] == host.get("cluster")] or keys
        if len(keys) == 1 and keys[0] in nodes:
            return tuple(keys[0])
    return None


def _findings(machine: MachineHealth) -> Iterator[Finding]:
    host = machine.host
    if host.get("unreachable"):
        action = "Check the machine's power, its network and the SSH settings in the inventory."
        yield finding(UNREACHABLE, UNKNOWN, "SSH does not reach the host", host.get("error", ""), action)
    elif machine.checked_over_ssh:
        yield from host["health"]["findings"]
    elif host:
        yield finding(
            "query", UNKNOWN, "The health check did not run", host.get("error", ""), "Mend that and run again."
        )
    yield from host.get("acceptance", [])
    # The watch's label may be minutes old, and a check over SSH has just looked again.
    of_node = machine.node.get("findings", [])
    yield from (item for item in of_node if item["check"] != "watch" or not machine.checked_over_ssh)
    yield from machine.validation.get("findings", [])
    # A retest's findings are in no check, and such a machine must not count as healthy.
    reasons = [dig(machine.node, "quarantine", "reason", default=""), *machine.held_in_slurm]
    if why := next((reason.partition("handed over: ")[2] for reason in reasons if "handed over: " in reason), ""):
        action = "Mend it, and run the playbook repair with accel_repaired."
        yield finding("repair", DEGRADED, "A repair has handed it over", why, action)
