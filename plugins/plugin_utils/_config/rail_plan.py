"""Which address each host has on each rail, and which addresses are the pods'.

It follows from a host's own name and variables alone, so no other host can change it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import NamedTuple

from ...module_utils._errors import FleetError
from .._base.hostnames import short_name
from .rails import Rails, RailSettings


class Unnumbered(FleetError):
    """The host has no offset, and so no address."""


class Lane(NamedTuple):
    """The addresses of one rail: its whole subnet, or its part of a shared one."""

    subnet: IPv4Network
    start: int
    size: int
    gateway: IPv4Address | None

    def at(self, offset: int) -> IPv4Address:
        return self.subnet[self.start + offset]

    @property
    def last(self) -> int:
        """The highest offset that is no broadcast address."""
        return min(self.size - 1, self.subnet.num_addresses - 2 - self.start)


class RailPlace(NamedTuple):
    """A host on one rail."""

    address: IPv4Interface
    gateway: IPv4Address | None
    pods: tuple[IPv4Address, IPv4Address] | None = None


def lanes(rails: Rails, count: int) -> list[Lane]:
    """The lanes of a host that has this many rails."""
    if len(rails.subnets) == count:
        return [Lane(subnet, 0, subnet.num_addresses, _gateway(rails, subnet)) for subnet in rails.subnets]
    if len(rails.subnets) > 1:
        raise FleetError(
            f"accel_rails has {len(rails.subnets)} subnets, and this host has {count} "
            f"rail{'' if count == 1 else 's'}. Give one "
            "for each rail, or one for all. If the wrong cards were found, name them in accel_rails.nics."
        )
    if count > rails.parts:
        raise FleetError(
            f"accel_rails has one subnet in {rails.parts} parts, and this host has {count} rails. Raise "
            "accel_rails.parts."
        )
    (subnet,) = rails.subnets
    size = subnet.num_addresses // rails.parts
    return [Lane(subnet, number * size, size, _gateway(rails, subnet)) for number in range(count)]


def pod_range(rails: Rails, lane: Lane) -> tuple[IPv4Address, IPv4Address] | None:
    """The first and last address for pods: by default the lane's upper half.

    nv-ipam hands each node a block, counted from the subnet's first address. So the range is cut to whole blocks.
    """
    if rails.pods is None:
        return None
    first, last, block = rails.pods.first or lane.size // 2, rails.pods.last or lane.last, rails.pods.per_node
    if last > lane.last:
        raise FleetError(f"accel_rails.pods.last is {last}, and {_words(lane)} ends at {lane.last}. Lower it.")
    first += -(lane.start + first - 1) % block
    last -= (lane.start + last) % block
    return (lane.at(first), lane.at(last)) if first <= last else None


def places(settings: RailSettings, host: str, count: int) -> Sequence[RailPlace]:
    """A host's place on each of its rails. None where they are to have no addresses of ours."""
    rails = settings.declared_rails
    if rails and settings.rail_addresses:
        if len(settings.rail_addresses) != count:
            raise FleetError(
                f"accel_rail_addresses has {len(settings.rail_addresses)} addresses, and this host has {count} rails. "
                "Give one for each rail. If the wrong cards were found, name them in accel_rails.nics."
            )
        found = [
            RailPlace(address, _other_end(address) or _gateway(rails, address.network))
            for address in settings.rail_addresses
        ]
    elif rails and rails.subnets:
        each = lanes(rails, count)
        offset, source = _offset(settings, host)
        if narrow := next((lane for lane in each if not 0 < offset <= lane.last), None):
            raise FleetError(
                f"The offset {offset}, from {source}, is outside {_words(narrow)}, which has 1 to {narrow.last}. "
                "Set accel_rail_host, or give larger subnets."
            )
        found = [
            RailPlace(IPv4Interface((lane.at(offset), lane.subnet.prefixlen)), lane.gateway, pod_range(rails, lane))
            for lane in each
        ]
    else:
        return []
    if taken := next((place for place in found if place.address.ip == place.gateway), None):
        raise FleetError(
            f"This host's address {taken.address.ip} is the gateway's. Set accel_rail_host, or another "
            "accel_rails.gateway."
        )
    return found


def _offset(settings: RailSettings, host: str) -> tuple[int, str]:
    if settings.rail_host:
        return settings.rail_host, "accel_rail_host"
    number = re.search(r"[0-9]{1,9}$", short_name(host))
    if not number:
        raise Unnumbered(
            f"The name {host} does not end in a number, which would be its offset in the rails' subnets. Set "
            "accel_rail_host."
        )
    return int(number[0]), f"the name {host}"


def _gateway(rails: Rails, subnet: IPv4Network) -> IPv4Address | None:
    if rails.gateway is not None and rails.gateway > subnet.num_addresses - 2:
        raise FleetError(
            f"accel_rails.gateway is {rails.gateway}, which is outside {subnet}. Give an offset from 1 to "
            f"{subnet.num_addresses - 2}."
        )
    return subnet[rails.gateway] if rails.gateway else None


def _other_end(address: IPv4Interface) -> IPv4Address | None:
    """On a point-to-point link, the switch's port."""
    return IPv4Address(int(address.ip) ^ 1) if address.network.prefixlen == 31 else None


def _words(lane: Lane) -> str:
    return str(lane.subnet) if lane.size == lane.subnet.num_addresses else f"a rail's part of {lane.subnet}"
