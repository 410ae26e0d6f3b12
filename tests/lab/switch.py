"""The links between a lab's nodes: bridges, in a network namespace that has no other interface.

One joins all nodes. A node's end is `lab0`, itself a bridge, so that its pods are on the same link and nothing needs a
route. Each rail has another, which joins the NICs of that number.
"""

from __future__ import annotations

import contextlib
import ctypes
import socket
import subprocess
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .errors import LabError

T = TypeVar("T")
PREFIX = 16
ADDRESS = "198.18.255.254"
RAIL_MTU = 9216
CLONE_NEWNET = 0x40000000


def node_address(number: int) -> str:
    return f"198.18.0.{number}"


def _rail_port(address: str, rail: int) -> str:
    return f"port{address.rpartition('.')[2]}r{rail}"


def _rail_switch(rail: int) -> list[str]:
    return [
        f"link add rail{rail} address 02:00:00:00:fe:{rail:02x} type bridge",
        f"link set rail{rail} mtu {RAIL_MTU} up",
        f"address add 198.19.{rail}.254/24 dev rail{rail}",
    ]


def _ip(*commands: str, enter: tuple[str, ...] = ()) -> None:
    argv = [*enter, "ip", "-force", "-batch", "-"]
    done = subprocess.run(argv, input="\n".join(commands), capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"Could not wire the lab's link: {done.stderr}")


def _leave_the_host_network() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "Could not make a network namespace")


class Switch:
    """One thread lives in the namespace. Whatever it starts or opens is there too."""

    def __init__(self) -> None:
        self._inside = ThreadPoolExecutor(1, initializer=_leave_the_host_network)
        setup = ("link add switch type bridge", f"address add {ADDRESS}/{PREFIX} dev switch", "link set switch up")
        self._inside.submit(_ip, *setup).result()
        # A rail's gateway answers on its own rail alone.
        self._inside.submit(Path("/proc/sys/net/ipv4/conf/all/arp_ignore").write_text, "1").result()

    def plug(self, address: str, pid: int) -> None:
        """Cable the node that has this process. Its cable of an earlier boot may linger, and is pulled first."""
        number = int(address.rpartition(".")[2])
        port = f"port{number}"
        self._inside.submit(subprocess.run, ["ip", "link", "delete", port], capture_output=True).result()
        cable = (f"link add {port} type veth peer name cable netns {pid}", f"link set {port} master switch up")
        self._inside.submit(_ip, *cable).result()
        _ip(
            # The same hardware address at every boot, or its neighbours would go on calling the old one.
            f"link add lab0 address 02:00:00:00:00:{number:02x} type bridge",
            "link set cable master lab0 up",
            f"address add {address}/{PREFIX} dev lab0",
            "link set lab0 up",
            enter=("nsenter", f"--target={pid}", "--net"),
        )

    def plug_rails(self, address: str, pid: int, nics: Mapping[str, str]) -> None:
        """Give a node its NICs' interfaces, by name and hardware address. They are down, as a driver leaves them."""
        ports = [_rail_port(address, rail) for rail in range(len(nics))]
        with contextlib.suppress(LabError):
            prepare = [command for rail in range(len(nics)) for command in _rail_switch(rail)]
            self._inside.submit(_ip, *prepare, *(f"link delete {port}" for port in ports)).result()
        cables = [
            f"link add {port} type veth peer name {name} address {mac} netns {pid}"
            for port, (name, mac) in zip(ports, nics.items(), strict=True)
        ]
        self._inside.submit(_ip, *cables).result()

    def cable_rails(self, address: str, count: int, faults: Mapping[str, list[int]]) -> None:
        """Put each of a node's cables in its rail's switch, or where the faults say."""
        crossed = faults.get("rails_crossed", [])
        swapped = dict(zip(crossed, reversed(crossed), strict=True))
        commands = [
            f"link set {_rail_port(address, rail)} master rail{swapped.get(rail, rail)} "
            f"mtu {1500 if rail in faults.get('rail_mtu', []) else RAIL_MTU} "
            + ("down" if rail in faults.get("rail_dead", []) else "up")
            for rail in range(count)
        ]
        self._inside.submit(_ip, *commands).result()

    def inside(self, work: Callable[[], T]) -> T:
        """Do something in the namespace."""
        return self._inside.submit(work).result()

    def socket(self) -> socket.socket:
        """A TCP socket that can reach this link and nothing else."""
        return self._inside.submit(socket.socket).result()
