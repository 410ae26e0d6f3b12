"""The hardware that a host had when it left service, and must have again to return."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# These come up some time after a boot. What is missing from the bus stays missing.
PORTS = "active RDMA ports"


def census(result: Mapping[str, Any]) -> dict[str, int]:
    facts = result["ansible_facts"]["accel"]
    cards = {nic.get("address") for nic in facts["nics"] if not nic.get("virtual_function")}
    ports = [port for port in facts["rdma_ports"] if port.get("state") == "active" and port.get("address") in cards]
    return {"accelerators": len(facts["accelerators"]), "NVSwitches": facts["nvswitches"], PORTS: len(ports)}


def losses(before: Mapping[str, int], result: Mapping[str, Any]) -> dict[str, str]:
    now = census(result)
    return {kind: f"{now[kind]} of its {n} {kind}" for kind, n in before.items() if now.get(kind, n) < n}
