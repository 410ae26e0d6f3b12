"""Try a host's rails on the wire, and read its cards' firmware settings. The controller judges what all hosts saw.

It sends echo requests and ARP probes itself, since a host need not have ping or arping.
"""

from __future__ import annotations

import contextlib
import os
import re
import select
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Iterable, Iterator, Sequence, TypedDict

from ..._errors import FleetError
from ..._facts.ports import read_port
from ..._host import Host
from ..._resources import Rail
from . import live

FULL, SMALL, SILENT = "full", "small", "silent"
_TRIES, _WAIT_SECONDS = 3, 1.0
_HEADERS = 28  # IPv4's and ICMP's.
# From linux/in.h: set the don't-fragment bit, and take no notice of what has been learnt of the path.
_IP_MTU_DISCOVER, _IP_PMTUDISC_PROBE = 10, 3
_ARP = 0x0806
# Those that Mellanox/nic-configuration-operator 8bfbeb3 manages for RoCE and GPUDirect. `{}` is the card's port.
_FIRMWARE = ("LINK_TYPE_P{}", "ROCE_CC_PRIO_MASK_P{}", "CNP_DSCP_P{}", "CNP_802P_PRIO_P{}", "ATS_ENABLED")


class Target(TypedDict):
    """A rail, the addresses that it should reach, and those of other rails, which it should not hear."""

    rail: Rail
    peers: list[str]
    strangers: list[str]


class Request(TypedDict):
    targets: list[Target]
    firmware: bool


class Sighting(TypedDict):
    """What one rail saw."""

    link: bool
    mtu: int | None
    reached: dict[str, str]  # For each peer, the largest frame that came back: FULL, SMALL or SILENT.
    heard: list[str]  # The strangers that answered ARP. They are asked only if no peer has answered.
    twin: str | None  # The hardware address of another card that has this rail's address.


def probe(host: Host, request: Request) -> dict[str, object]:
    links, targets = live.links(host), request["targets"]
    cards = [target["rail"] for target in targets if request["firmware"] and target["rail"]["vendor"] == "mellanox"]
    with ThreadPoolExecutor(2 * len(targets) + 1) as pool:
        firmware = pool.map(lambda rail: _firmware(host, rail), cards)
        try:
            sightings = list(
                pool.map(lambda target: _try(host, target, links.get(str(target["rail"]["interface"]))), targets)
            )
        except OSError as error:
            raise FleetError(f"Could not send on the rails: {error.strerror}. Run with become: true.") from error
        return {
            "sightings": sightings,
            "firmware": {str(rail["number"]): text for rail, text in zip(cards, firmware) if text},
        }


def _try(host: Host, target: Target, link: live.Entry | None) -> Sighting:
    rail = target["rail"]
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
    full = _echo(interface, own, target["peers"], link["mtu"])
    small = _echo(interface, own, set(target["peers"]) - full, _HEADERS + 8)
    seen["reached"] = {peer: FULL if peer in full else SMALL if peer in small else SILENT for peer in target["peers"]}
    if rail["link_layer"] == "ethernet":
        answers = _arp(interface, [own] if full or small else [own, *target["strangers"]])
        seen["twin"] = answers.pop(own, None)
        seen["heard"] = sorted(answers)
    return seen


def _received(connection: socket.socket, seconds: float) -> Iterator[bytes]:
    deadline = time.monotonic() + seconds
    while select.select([connection], [], [], max(0.0, deadline - time.monotonic()))[0] and time.monotonic() < deadline:
        yield connection.recv(1 << 16)


def _echo(interface: str, source: str, peers: Iterable[str], size: int) -> set[str]:
    """The peers that answer an echo request of this size, which leaves by this interface in one piece."""
    silent, tag = set(peers), os.urandom(4)
    body = tag + bytes(size - _HEADERS)
    packet = b"\x08\x00" + _checksum(b"\x08\x00" + body) + body
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        connection.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _IP_PMTUDISC_PROBE)
        connection.setblocking(False)
        connection.bind((source, 0))
        for _try_number in range(_TRIES):
            for peer in silent:
                with contextlib.suppress(OSError):  # such as no route, which is an answer too
                    connection.sendto(packet, (peer, 0))
            for reply in _received(connection, _WAIT_SECONDS) if silent else ():
                message = reply[(reply[0] & 0x0F) * 4 :]
                if message[0] == 0 and message[4:8] == tag:
                    silent.discard(socket.inet_ntoa(reply[12:16]))
                if not silent:
                    break
    return set(peers) - silent


def _checksum(data: bytes) -> bytes:
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    return struct.pack("!H", ~(total % 0xFFFF or 0xFFFF) & 0xFFFF)


def _arp(interface: str, addresses: Sequence[str]) -> dict[str, str]:
    """Which of these addresses are on this interface's link, each with its hardware address.

    The probes of RFC 5227 name no sender, so they change nobody's neighbour table.
    """
    answers = {}
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ARP)) as connection:
        connection.bind((interface, _ARP))
        question = struct.pack("!HHBBH", 1, 0x0800, 6, 4, 1) + connection.getsockname()[4] + bytes(10)
        for _try_number in range(2):
            for address in addresses:
                connection.sendto(question + socket.inet_aton(address), (interface, _ARP, 0, 0, b"\xff" * 6))
            for reply in _received(connection, 0.25):
                if reply[6:8] == b"\x00\x02" and len(reply) >= 28 and socket.inet_ntoa(reply[14:18]) in addresses:
                    answers[socket.inet_ntoa(reply[14:18])] = reply[8:14].hex(":")
    return answers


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
