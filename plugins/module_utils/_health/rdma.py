"""Judge RDMA ports."""

from __future__ import annotations

from typing import Any, Iterator

from .._facts.ports import INFINIBAND, node_guid, port_numbers, read_port
from .._facts.rails import lacks_address, unaddressed
from .._facts.shapes import RdmaLink, RdmaPort
from .._facts.text import link_name, names
from .._host import Host
from .findings import CABLE, DEGRADED, NOTE, Finding, finding, unreadable

_STATES = {"active", "active_defer", "init", "armed", "down"}


class Port(RdmaPort, total=False):
    """A port as the health report has it, with `name` in place of `device` and `port`."""

    name: str
    card: str
    physical: str
    virtual: bool
    guid: str | None
    firmware: str | None
    optics: dict[str, Any]


def read_ports(host: Host) -> list[Port]:
    """Every RDMA port. A device that shows no port still has a first one, whose state is unknown."""
    ports: list[Port] = []
    for device in names(host, INFINIBAND):
        folder = f"{INFINIBAND}/{device}"
        card = host.value(f"{folder}/board_id") or host.value(f"{folder}/device/device")
        identity: Port = {
            "virtual": link_name(host, f"{folder}/device/physfn") is not None,
            "guid": node_guid(host, device),
            "firmware": host.value(f"{folder}/fw_ver") or None,
        }
        for number in port_numbers(host, device) or [1]:
            port = read_port(host, device, number)
            del port["device"], port["port"]
            physical = host.value(f"{folder}/ports/{number}/phys_state").split(": ")[-1].lower()
            ports.append({"name": f"{device}:{number}", "card": card, "physical": physical, **identity, **port})
    return ports


def cabled(ports: list[Port]) -> list[Port]:
    """The ports that have a cable of their own. A guest sees only virtual functions, which then stand for theirs."""
    return [port for port in ports if not port.get("virtual")] or ports


def port_findings(ports: list[Port], expect: dict[str, Any]) -> list[Finding]:
    """Findings on ports that are down or slow.

    A port is held to the ports of the same card type and link layer, since storage and compute links differ.
    """
    found, ports = [], cabled(ports)
    kinds: dict[tuple[str, str], list[Port]] = {}
    for port in ports:
        if port["state"] not in _STATES or (_is_up(port) and port["rate_gbps"] is None):
            found.append(unreadable("ibstat", f"{port['name']} has no state or rate in sysfs.", port["name"]))
        else:
            kinds.setdefault((port["card"], port["link_layer"]), []).append(port)
    for alike in kinds.values():
        found += _down(alike, counted="rdma_ports" in expect)
        if not {"rdma_rate_gbps", "rdma_ports"} <= expect.keys():
            found += _slow(alike)
    rate = expect.get("rdma_rate_gbps", 0)
    wanted = expect.get("rdma_ports", 1 if rate else 0)
    good = [port for port in ports if _is_up(port) and (port["rate_gbps"] or 0) >= rate]
    if len(good) < wanted:
        up = sum(map(_is_up, ports))
        summary = f"{min(up, wanted)} of {wanted} RDMA ports are up"
        if slow := min(up, wanted) - len(good):
            summary = f"{slow} of {wanted} RDMA ports {'runs' if slow == 1 else 'run'} slower than {rate} Gb/s"
            summary += f", and {wanted - up} down" if up < wanted else ""
        evidence = "; ".join(_describe(port) for port in ports if port not in good) or "No other port exists."
        found.append(finding("rdma-ports", DEGRADED, summary, evidence, CABLE))
    return found


def address_findings(rails: list[RdmaLink]) -> list[Finding]:
    """A note on RoCE rails that have no address, and so carry no job."""
    bare = [str(rail["interface"] or rail["device"]) for rail in rails if lacks_address(rail)]
    action = "Declare accel_rails, unless pods bring addresses of their own."
    return [finding("rail-address", NOTE, unaddressed(rails), ", ".join(bare), action)] if bare else []


def _down(alike: list[Port], counted: bool) -> Iterator[Finding]:
    up = sum(map(_is_up, alike))
    # Machines come with a spare card or two, and with second ports, but not with a whole fabric to spare.
    whole_fabric = not up and len(alike) > 4
    for port in alike:
        name, evidence = port["name"], _describe(port)
        if port["state"] in ("init", "armed"):
            action = "Check that a subnet manager runs on this fabric."
            yield finding("rdma-down", DEGRADED, f"{name} has a link and is not active", evidence, action, name)
        elif _is_up(port):
            continue
        elif not counted and port["physical"] != "disabled" and (up * 2 > len(alike) or whole_fabric):
            summary = f"{name} is down, and {up or 'no'} ports like it are up"
            action = f"{CABLE} If it is unused, set rdma_ports in accel_health_expect."
            yield finding("rdma-down", DEGRADED, summary, evidence, action, name)
        else:
            action = "None if it is unused. rdma_ports in accel_health_expect says how many must be up."
            yield finding("rdma-unused", NOTE, f"{name} is down", evidence, action, name)


def _slow(alike: list[Port]) -> Iterator[Finding]:
    up = [port for port in alike if _is_up(port)]
    # Links train down, never up.
    usual = max((port["rate_gbps"] or 0 for port in up), default=0)
    for port in up:
        if (port["rate_gbps"] or 0) < usual:
            summary = f"{port['name']} runs at {port['rate_gbps']:g} Gb/s, and ports like it at {usual:g}"
            yield finding("rdma-rate", DEGRADED, summary, _describe(port), CABLE, port["name"])


def _is_up(port: Port) -> bool:
    return port["state"].startswith("active")


def _describe(port: Port) -> str:
    return f"{port['name']}: {port['state']}, {port['physical']}, {port['rate_gbps'] or 0:g} Gb/s, {port['link_layer']}"
