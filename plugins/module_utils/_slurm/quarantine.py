"""Drain this host's Slurm node for a fault, under a cap, and lift that drain and no other."""

from __future__ import annotations

import time
from typing import Any, Iterable, Mapping

from .._shares import portion
from .client import Client, NodeState, fleet_size

_LONGEST_REASON = 200
# Slurm keeps a reason's time in whole seconds.
_TICK = 1.2


def reason(mark: str, findings: Iterable[Mapping[str, Any]]) -> str:
    faults = [f"{each['device']} {each['summary']}".strip() for each in findings if each["severity"] == "failed"]
    return " ".join(f"{mark}: {'; '.join(faults)}".split())[:_LONGEST_REASON].strip()


def drain(client: Client, why: str, maximum: str | None) -> list[str]:
    """Drain it, unless it is out already. With a `maximum`, only while fewer nodes than that are out for faults.

    All hosts may find one fault at one moment, and each see room. So each looks again once it has drained itself, and
    those that came too late go back into service.
    """
    nodes = client.nodes()
    cap = len(nodes) if maximum is None else portion(maximum, fleet_size(nodes))
    full = f"It stays in service, since at most {cap} of Slurm's nodes may be out for faults. See accel_quarantine_max."
    own = [node for node in client.own(nodes) if not node.is_out]
    if own and sum(node.is_held for node in nodes) >= cap:
        return [full]
    for node in own:
        client.update(node.name, "DRAIN", why)
    if own and maximum is not None:
        time.sleep(_TICK)
        late = sorted((node for node in client.nodes() if node.is_held), key=_arrival)[cap:]
        if {node.name for node in late} & {node.name for node in own}:
            release(client, why)
            return [full]
    return [f"Drained {node.name} in Slurm." for node in own]


def release(client: Client, *marks: str, patience: int = 0) -> list[str]:
    """Resume it if its reason begins with one of these. Slurm then takes it for silent, until it has asked slurmd."""
    own = [node for node in client.own(client.nodes()) if node.reason.startswith(marks)]
    for node in own:
        client.update(node.name, "RESUME")
    deadline = time.monotonic() + patience
    while own and time.monotonic() < deadline and client.nodes(own[0].name)[0].state.endswith("*"):
        time.sleep(1)
    return [f"Resumed {node.name} in Slurm." for node in own]


def _arrival(node: NodeState) -> tuple[int, str]:
    return int(node.since) if node.since.isdigit() else 0, node.name
