"""Read a host's neighbours from lldpctl, in its forms json0 and json."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator, Mapping

from .cables import Cable, Listing, printable

COMMAND = ["lldpctl", "-f", "json0"]


def read_neighbours(text: str) -> Listing:
    """A cable for each interface that has a neighbour, with the interface as its `port`."""
    try:
        entries = _all(_first(json.loads(text)["lldp"]).get("interface"))
        found = [_cable(name, neighbour) for entry in entries for name, neighbour in _named(entry)]
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError):
        return Listing(damage=f"Not a whole list of neighbours. It ends: {printable(text[-150:])}")
    # A card's own firmware, or a host across an unmanaged switch, may be heard too. A bridge wins.
    cables = {cable["port"]: cable for _bridge, cable in sorted(found, key=lambda pair: pair[0])}
    return Listing(list(cables.values()), switches={each["switch"]: each["switch_name"] for each in cables.values()})


def _named(entry: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """json0 gives an interface's name as a field, and json as a key."""
    yield from [(entry["name"], entry)] if "chassis" in entry else entry.items()


def _cable(interface: str, neighbour: Mapping[str, Any]) -> tuple[bool, Cable]:
    chassis, port = _first(neighbour["chassis"]), _first(neighbour["port"])
    name = _value(chassis.get("name"))
    if "id" not in chassis:
        name, chassis = next(iter(chassis.items()))
    identity, port_id = _first(chassis["id"])["value"], _first(port["id"])
    # A switch that names its ports by their hardware addresses has the name in the description.
    label = (port_id.get("type") == "mac" and _value(port.get("descr"))) or port_id["value"]
    frame = str(_value(port.get("mfs")))
    vlan = next((each.get("vlan-id") for each in _all(neighbour.get("vlan")) if each.get("pvid")), None)
    bridge = any(each.get("type") == "Bridge" and each.get("enabled") for each in _all(chassis.get("capability")))
    return bridge, {
        "port": printable(interface),
        "switch": printable(identity),
        "switch_name": printable(name or identity),
        "switch_port": printable(label),
        "switch_mtu": int(frame) if re.fullmatch("[1-9][0-9]{0,5}", frame) else None,
        "vlan": vlan and printable(vlan),
    }


def _all(value: Any) -> list[Any]:
    """json0 wraps everything in a list, and json only what comes several times."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _first(value: Any) -> Any:
    return _all(value)[0]


def _value(field: Any) -> Any:
    first = next(iter(_all(field)), None)
    return first.get("value") if isinstance(first, dict) else first
