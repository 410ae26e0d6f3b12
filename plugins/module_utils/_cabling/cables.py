"""What a listing of a fabric says: its cables, each from an adapter or a switch to a switch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypedDict

from .._health.findings import Finding


class Cable(TypedDict, total=False):
    """One port of a host, and where it is plugged in. A port with no partner has no `switch`."""

    # Empty where nothing tells them.
    host: str
    port: str
    rail: int | None
    # InfiniBand: the adapter's own id, and its name in the fabric.
    guid: str
    description: str
    # The switch's GUID or chassis id, and its name.
    switch: str
    switch_name: str
    switch_port: str
    # Such as 4xNDR. Over Ethernet, only the host tells the rate.
    link: str
    gbps: float | None
    mtu: int | None
    switch_mtu: int | None
    vlan: str | None
    # Of a port with no partner: whether its host sees it as up. Only a host's own ports have this key.
    up: bool
    # False where the host lacks the port itself.
    has_card: bool


class Trunk(TypedDict):
    """A link between two switches."""

    switches: list[str]
    names: list[str]
    ports: list[str]
    link: str
    gbps: float | None


class HostFinding(Finding):
    """A finding with the host that it is about. `host` is empty where it concerns the fabric."""

    host: str


@dataclass
class Listing:
    cables: list[Cable] = field(default_factory=list)
    trunks: list[Trunk] = field(default_factory=list)
    # Each switch's name, by its id.
    switches: dict[str, str] = field(default_factory=dict)
    # Why it is not a whole listing, if it is not.
    damage: str = ""


def printable(text: object) -> str:
    """A name from a switch or an adapter, on one line and without what a terminal would obey."""
    name = str(text).strip()[:200]
    return name if name.isprintable() else "".join(char if char.isprintable() else "?" for char in name)
