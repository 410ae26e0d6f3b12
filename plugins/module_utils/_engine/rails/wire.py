"""Echo requests and ARP probes on one interface. A host need not have ping or arping, so they are made here."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import struct
import time
from typing import Iterable, Iterator, Mapping, Sequence

from .live import Entry

_TRIES, _WAIT_SECONDS = 3, 1.0
_HEADERS = 28  # IPv4's and ICMP's.
SMALL_FRAME = _HEADERS + 8
# From linux/in.h: set the don't-fragment bit, and take no notice of what has been learnt of the path.
_IP_MTU_DISCOVER, _IP_PMTUDISC_PROBE = 10, 3
_ARP = 0x0806


def twin(links: Mapping[str, Entry], answers: Mapping[str, str], address: str) -> str | None:
    """The hardware address that has answered ARP for an address, unless it is one of this host's own."""
    found = answers.get(address)
    return None if any(link.get("address") == found for link in links.values()) else found


def _received(connection: socket.socket, seconds: float) -> Iterator[bytes]:
    deadline = time.monotonic() + seconds
    while select.select([connection], [], [], max(0.0, deadline - time.monotonic()))[0] and time.monotonic() < deadline:
        yield connection.recv(1 << 16)


def echo(interface: str, source: str, peers: Iterable[str], size: int) -> set[str]:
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


def arp(interface: str, addresses: Sequence[str]) -> dict[str, str]:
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
