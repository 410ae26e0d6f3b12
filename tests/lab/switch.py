"""The link between a lab's nodes: one bridge, in a network namespace that has no other interface.

A node's end is `lab0`, itself a bridge, so that its pods are on the same link and nothing needs a route.
"""

from __future__ import annotations

import ctypes
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from .errors import LabError

PREFIX = 16
ADDRESS = "198.18.255.254"
CLONE_NEWNET = 0x40000000


def node_address(number: int) -> str:
    return f"198.18.0.{number}"


def _ip(*commands: str, enter: tuple[str, ...] = ()) -> None:
    done = subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), capture_output=True, text=True)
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

    def socket(self) -> socket.socket:
        """A TCP socket that can reach this link and nothing else."""
        return self._inside.submit(socket.socket).result()
