"""The versions that the fleet runs, each with what the advisories say of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...module_utils._facts.ownership import own_devices
from ...module_utils._versions import numbers
from .._advisories.advisories import TITLES, Advisories, newest_of_branch
from .._base.nested import dig
from .._diagnosis.fleet import MachineHealth

# The advisories tell nothing of the last two. They are there to be counted and filtered by.
_TITLES = {**TITLES, "rdma": "RDMA stack", "kernel": "kernel"}


class Software(NamedTuple):
    component: str
    # None where the node has it, or may have, and nothing tells which.
    version: str | None
    vendor: str = "nvidia"
    model: str = ""


def table(machines: Sequence[MachineHealth], advisories: Advisories) -> tuple[list[dict[str, Any]], list[list[int]]]:
    """One entry for each version in the fleet, and for each machine the places of its own among them."""
    parts = [list(dict.fromkeys(_parts(machine))) for machine in machines]
    offered: dict[Software, set[str]] = {part: set() for own in parts for part in own}
    counts = dict.fromkeys(offered, 0)
    for machine, own in zip(machines, parts, strict=True):
        offers = {**machine.node.get("offers", {}), **dig(machine.host, "health", "offers", default={})}
        for part in own:
            counts[part] += 1
            if part.version and (
                newest := newest_of_branch(part.component, part.version, offers.get(part.component, ()))
            ):
                offered[part].add(newest)
    order = list(_TITLES)
    ranked = sorted(
        offered, key=lambda part: (order.index(part.component), part.vendor, -counts[part], part.version or "~")
    )
    places = {part: at for at, part in enumerate(ranked)}
    entries = [_entry(part, counts[part], offered[part], advisories) for part in ranked]
    return entries, [sorted(places[part] for part in own) for own in parts]


def _entry(part: Software, count: int, offered: set[str], advisories: Advisories) -> dict[str, Any]:
    verdict = advisories.judge(*part)._asdict()
    return {
        **part._asdict(),
        "title": _TITLES[part.component],
        "nodes": count,
        "offered": sorted(offered, key=numbers),
        **{key: list(value) if key == "bulletins" else value for key, value in verdict.items()},
        **({} if part.component in TITLES else {"security": None, "support": None}),
    }


def _parts(machine: MachineHealth) -> Iterator[Software]:
    facts: Any = machine.host.get("facts") or {}
    health, node = machine.host.get("health") or {}, machine.node
    own = own_devices(facts)["accelerators"]
    vendor = own[0]["vendor"] if own else node.get("vendor")
    if facts and not vendor:
        return
    vendor = vendor or "nvidia"
    stack, pods = facts.get("stack") or {}, node.get("software") or {}
    # An installed fix does nothing before the reboot. Where no driver is loaded, the Node's label is of an earlier one.
    loaded = health.get("driver") or dig(stack, "driver", "loaded")
    others = dig(stack, "driver", "version") if vendor != "nvidia" else None
    yield Software("driver", loaded or others or (None if facts else node.get("driver")), vendor)
    toolkit = pods.get("toolkit") or dig(stack, "toolkit", "version") or dig(health, "versions", "toolkit")
    if toolkit or not facts or dig(stack, "toolkit", "operator"):
        yield Software("toolkit", toolkit, vendor)
    found = [*stack.get("dcgm", {}).items(), *pods.items()]
    yield from (Software(name.partition(" ")[0], version) for name, version in found if name != "toolkit")
    models = {nic["address"]: nic for nic in facts.get("nics", [])}
    for port in (each for each in health.get("ports") or [] if each.get("address") in models):
        nic = models[port["address"]]
        # NVIDIA's bulletins cover the cards that were Mellanox's.
        maker = "nvidia" if nic.get("vendor", "mellanox") == "mellanox" else nic["vendor"]
        yield Software("firmware", port.get("firmware"), maker, nic["model"])
    if not facts:
        yield Software("firmware", None)
    if rdma := dig(stack, "rdma", "stack"):
        yield Software("rdma", " ".join(filter(None, [rdma, stack["rdma"].get("version")])), "")
    yield Software("kernel", facts.get("kernel") or node.get("kernel") or None, "")
