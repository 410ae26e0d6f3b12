"""The hardware that a host had when it left service, and must have again to return."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._facts.ownership import own_devices, takes_our_stack

# Ports come up some time after a boot, so they are worth waiting for. A device missing from the bus is not.
PORTS = "active RDMA ports"
# Fewer of these, with as many on the bus, means that the boot gave some to vfio-pci.
OWN = "accelerators that no guest had"


def census(result: Mapping[str, Any]) -> dict[str, int]:
    facts = result["ansible_facts"]["accel"]
    own = own_devices(facts)
    # OFED replaces the kernel's RDMA core, so other vendors' RDMA devices are expected to go. The plan says so too.
    ofed = result.get("rdma_stack") in ("doca", "mlnx-ofed") or result["owners"].get("rdma") == "operator"
    nics = [nic for nic in own["nics"] if takes_our_stack(nic) or not ofed]
    cards = {nic.get("address") for nic in nics if not nic.get("virtual_function")}
    ports = [port for port in facts["rdma_ports"] if port.get("state") == "active" and port.get("address") in cards]
    on_bus = {"accelerators": len(facts["accelerators"]), "NVSwitches": facts["nvswitches"]}
    return {**on_bus, OWN: len(own["accelerators"]), PORTS: len(ports)}


def losses(before: Mapping[str, int], result: Mapping[str, Any]) -> dict[str, str]:
    now = census(result)
    lost = {kind: f"{now[kind]} of its {n} {kind}" for kind, n in before.items() if now.get(kind, n) < n}
    if "accelerators" in lost:
        lost.pop(OWN, None)
    return lost
