"""Sort hosts outside Kubernetes into groups, and say what each must run for a trial."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypedDict

from ...module_utils._facts.ownership import own_devices
from ...module_utils._facts.rails import unaddressed
from ...module_utils._facts.shapes import Facts
from .._diagnosis.knowledge import knowledge
from .groups import ACROSS, EFA, NodeGroup, NodeKind
from .trials import DIAGNOSTICS, Trial, environment, program_of, request_of, seconds_for

_PROVIDERS = {"gcp": "gce"}
_NO_PROGRAM = "it has neither a container engine nor all_reduce_perf (accel_validate_path)"


class TestHost(TypedDict):
    """A host that takes part. `outfit` is what accel_trial found on it."""

    uid: str
    boot_id: str
    vendor: str
    model: str
    platform: str
    outfit: dict[str, Any]
    options: dict[str, Any]
    # Its group of leaves, and why it may not be tested together with others.
    leaves: str | None
    held: str | None
    earlier: dict[str, float]


def host_of(facts: Facts, outfit: dict[str, Any], options: dict[str, Any]) -> TestHost:
    """A host whose cables and earlier results are not known."""
    first = own_devices(facts)["accelerators"][0]
    return {
        "uid": facts["system_uuid"] or facts["hostname"] or "",
        "boot_id": facts["boot_id"] or "",
        "vendor": first["vendor"],
        "model": first["model"],
        "platform": facts["platform"],
        "outfit": outfit,
        "options": options,
        "leaves": None,
        "held": None,
        "earlier": {},
    }


def sort_hosts(hosts: Mapping[str, TestHost]) -> list[tuple[NodeGroup, dict[str, Any]]]:
    """The groups, each with the options that its hosts have."""
    groups: dict[tuple[NodeKind, str], tuple[NodeGroup, dict[str, Any]]] = {}
    addresses = Counter(host["outfit"]["address"] for host in hosts.values())
    for name, host in hosts.items():
        outfit, kind = host["outfit"], _kind(host)
        key = kind, json.dumps([host["options"], bool(outfit["engine"])], sort_keys=True)
        group, _options = groups.setdefault(key, (NodeGroup(kind), host["options"]))
        group.nodes.append(name)
        group.boots[name], group.earlier[name] = host["boot_id"], host["earlier"]
        group.leaves.update({name: host["leaves"]} if host["leaves"] else {})
        if not kind.program and not outfit["engine"]:
            group.cannot.update(dict.fromkeys(("smoke", "node", *ACROSS), _NO_PROGRAM))
        if reason := host["held"] or _cannot_meet(outfit, kind, addresses):
            group.held[name] = reason
    return list(groups.values())


def order(trial: Trial, index: int, group: NodeGroup, hosts: Mapping[str, TestHost], turn: int) -> dict[str, Any]:
    """What the trial's node number `index` must run. `turn` counts the group's rounds."""
    host = hosts[trial.nodes[index]]
    outfit, options = host["outfit"], host["options"]
    common = {"path": options["path"], "ignore": options["ignore"], "leads": index == 0}
    if trial.test in DIAGNOSTICS:
        return {**common, "diag": asdict(request_of(trial, options))}
    members = [hosts[name]["outfit"] for name in trial.nodes]
    interfaces = ",".join(sorted({str(each["interface"]) for each in members}))
    env = environment(trial, group, options, {"NCCL_SOCKET_IFNAME": f"={interfaces}"} if members[1:] else {})
    # The sshd of the round before may still listen when this round's first node begins to call.
    env |= {"INDEX": str(index), "PEERS": " ".join(str(each["address"]) for each in members), "INTERFACES": interfaces}
    env["PORT"] = str(options["port"] + turn % 2)
    image, script = program_of(trial, group, options)
    on_host = bool(group.kind.program)
    if trial.test == "nic":
        paired = group.kind.vendor == "nvidia" and len(outfit["rails"]) == group.kind.devices
        env["NICS"] = " ".join(f"{r['device']}:{r['port']}:{r['rail'] if paired else ''}" for r in outfit["rails"])
        on_host = on_host or bool(outfit["programs"]["ib_write_bw"]) or not outfit["engine"]
    chosen = {"image": None if on_host else image, "script": script, "vendor": group.kind.vendor}
    return {**common, **chosen, "env": env, "timeout": seconds_for(trial, options)}


def _kind(host: TestHost) -> NodeKind:
    outfit, rails = host["outfit"], host["outfit"]["rails"]
    layer = {"infiniband": "InfiniBand", "ethernet": "RoCE"}.get(rails[0]["link_layer"], "RDMA") if rails else ""
    name = EFA if rails and rails[0]["vendor"] == "amazon" else f"{len(rails)} {layer} rails"
    return NodeKind(
        host["vendor"],
        host["model"],
        outfit["devices"],
        card=bool(re.search(knowledge()["nvlink"]["cards"], outfit["product"])),
        provider=_PROVIDERS.get(host["platform"], host["platform"]),
        rdma=((name, len(rails)),) if rails else (),
        over_ssh=True,
        program=(host["vendor"] != "intel" and outfit["programs"]["all_reduce_perf"]) or "",
    )


def _cannot_meet(outfit: Mapping[str, Any], kind: NodeKind, addresses: Counter[str]) -> str | None:
    if kind.program and not outfit["programs"]["mpirun"]:
        return "it has all_reduce_perf and no mpirun (accel_validate_path)"
    if not outfit["address"] or addresses[outfit["address"]] > 1:
        return f"{outfit['interface']} has no IPv4 address of its own (NCCL_SOCKET_IFNAME in accel_validate_env)"
    return unaddressed(outfit["rails"]) or None
