"""Try a host's rails on the wire, and read its cards' firmware settings. The controller judges what all saw."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

from ..._errors import FleetError
from ..._facts.ports import read_port
from ..._host import Host
from ..._resources import Rail
from . import live, wire

FULL, SMALL, SILENT = "full", "small", "silent"
# Those that Mellanox/nic-configuration-operator 8bfbeb3 manages for RoCE and GPUDirect. `{}` is the card's port.
_FIRMWARE = ("LINK_TYPE_P{}", "ROCE_CC_PRIO_MASK_P{}", "CNP_DSCP_P{}", "CNP_802P_PRIO_P{}", "ATS_ENABLED")


class ProofTarget(TypedDict):
    """A rail, the addresses that it should reach, and those of other rails, which it should not hear."""

    rail: Rail
    peers: list[str]
    strangers: list[str]


class ProofRequest(TypedDict):
    targets: list[ProofTarget]
    firmware: bool


class Sighting(TypedDict):
    """What one rail saw."""

    link: bool
    mtu: int | None
    reached: dict[str, str]  # For each peer, the largest frame that came back: FULL, SMALL or SILENT.
    heard: list[str]  # The strangers that answered ARP. They are asked only if no peer has answered.
    twin: str | None  # The hardware address of another card that has this rail's address.


def probe(host: Host, request: ProofRequest) -> dict[str, object]:
    links, targets = live.links(host), request["targets"]
    cards = [target["rail"] for target in targets if request["firmware"] and target["rail"]["vendor"] == "mellanox"]
    with ThreadPoolExecutor(2 * len(targets) + 1) as pool:
        firmware = pool.map(lambda rail: _firmware(host, rail), cards)
        try:
            sightings = list(pool.map(lambda target: _try(host, target, links), targets))
        except OSError as error:
            raise FleetError(f"Could not send on the rails: {error.strerror}. Run with become: true.") from error
        return {
            "sightings": sightings,
            "firmware": {str(rail["number"]): text for rail, text in zip(cards, firmware) if text},
        }


def _try(host: Host, target: ProofTarget, links: dict[str, live.Entry]) -> Sighting:
    rail = target["rail"]
    link = links.get(str(rail["interface"]))
    port_is_up = not rail["device"] or read_port(host, rail["device"], rail["port"])["state"].startswith("active")
    seen: Sighting = {
        "link": port_is_up,
        "mtu": link["mtu"] if link else None,
        "reached": {},
        "heard": [],
        "twin": None,
    }
    if link is None or "address" not in rail:
        return seen
    seen["link"] = port_is_up and live.has_carrier(link)
    if not seen["link"] or rail["address"] not in live.addresses(link):
        return seen
    interface, own = link["ifname"], rail["address"].partition("/")[0]
    full = wire.echo(interface, own, target["peers"], link["mtu"])
    small = wire.echo(interface, own, set(target["peers"]) - full, wire.SMALL_FRAME)
    seen["reached"] = {peer: FULL if peer in full else SMALL if peer in small else SILENT for peer in target["peers"]}
    if rail["link_layer"] == "ethernet":
        # A router may ignore echoes, and must answer this.
        gateway = [address for address in target["peers"] if address == rail["gateway"] and address not in full]
        answers = wire.arp(interface, [own, *gateway, *([] if full or small else target["strangers"])])
        seen["twin"] = wire.twin(links, answers, own)
        seen["reached"].update(dict.fromkeys(answers.keys() & gateway, SMALL))
        seen["heard"] = sorted(set(answers) - {own, *gateway})
    return seen


def _firmware(host: Host, rail: Rail) -> str:
    """The card's own settings for RoCE, in words. Its columns are Default, Current and Next Boot."""
    program = next(filter(host.which, ("mlxconfig", "mstconfig")), None)
    if not program or not rail["pci"]:
        return ""
    shown = host.run([program, "-d", rail["pci"], "-e", "query"], 60)
    if not shown.ok:
        return f"{program} can't read it: {shown.reason}"
    names = [name.format(int(rail["pci"][-1]) + 1) for name in _FIRMWARE]
    rows = [
        row
        for row in (re.split(r"\s{2,}", line.lstrip("* ").rstrip()) for line in shown.out.splitlines())
        if len(row) == 4
    ]
    return ", ".join(
        f"{name}={current}" + (f" (from the next reset, {later})" if later != current else "")
        for name, _default, current, later in rows
        if name in names
    )
