"""What a change to a NIC would cut: the management link, storage, and other connections."""

from __future__ import annotations

import ipaddress
import os
import re
import sys
from typing import Container, Iterable, Iterator, Union

from .._host import Host
from .shapes import RdmaStorage
from .text import lines, link_name, names

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]
NET = "/sys/class/net"
_ESTABLISHED = "01"
_ROUTE_UP, _ROUTE_REJECTS = 0x1, 0x200
_STORAGE_MODULES = (
    "beegfs", "ib_iser", "ib_isert", "ib_srp", "ib_srpt", "ko2iblnd", "nvme_rdma", "nvmet_rdma", "rpcrdma", "xprtrdma",
)  # fmt: skip


def management_drivers(host: Host) -> list[str]:
    """The drivers beneath every default route, and beneath the route to each SSH client."""
    interfaces = _beneath(host, _default_interfaces(host) | _towards(host, host.recall(_ssh_peers)))
    return sorted({driver for name in interfaces if (driver := link_name(host, f"{NET}/{name}/device/driver"))})


def controller_interfaces(host: Host) -> set[str]:
    """The interfaces beneath every default route, and beneath the route to the controller.

    Other SSH clients count only where this process has none of its own, since jobs start each other over the rails.
    """
    session = ssh_session(host)
    peers = [session[0]] if session else host.recall(_ssh_peers)
    return _beneath(host, _default_interfaces(host) | _towards(host, peers))


def routed_interfaces(host: Host) -> set[str]:
    """The interfaces beneath every default route."""
    return _beneath(host, _default_interfaces(host))


def default_interface(host: Host) -> str | None:
    """The interface of the first default route, which the kernel lists by metric."""
    return next((name for network, name in _routes(host) if network.prefixlen == 0), None)


def storage_interfaces(host: Host) -> set[str]:
    """The interfaces beneath the routes to the servers of NFS, Lustre and NVMe over fabrics."""
    texts = [f"{row[0]} {row[3]}" for row in _rows(host, "/proc/mounts", 4)]
    texts += [host.value(f"/sys/class/nvme/{name}/address") for name in names(host, "/sys/class/nvme")]
    found = re.findall(r"(?:\b(?:tr)?addr=([\d.]+)|([\d.]+)@(?:o2ib|tcp))", " ".join(texts))
    servers = [address for by_option, by_nid in found if (address := _parsed(by_option or by_nid))]
    return _beneath(host, _towards(host, servers)) if servers else set()


def ssh_session(host: Host) -> tuple[Address, Address] | None:
    """The client's address and ours, of the SSH session that has started this process.

    sudo drops SSH_CONNECTION, so it is looked for among the ancestors.
    """
    pid = str(os.getpid()) if host.live else "0"
    while pid not in ("", "0", "1"):
        words = re.search(r"(?:^|\0)SSH_CONNECTION=(\S+) \d+ (\S+)", host.value(f"/proc/{pid}/environ"))
        if words and (client := _parsed(words[1])) and (server := _parsed(words[2])):
            return client, server
        pid = "".join(re.findall(r"(?m)^PPid:\s*(\d+)", host.value(f"/proc/{pid}/status")))
    return None


def has_connections(host: Host, addresses: Container[str]) -> bool:
    """Whether a TCP connection is established from one of these addresses of ours."""
    return any(str(_address(row[1].partition(":")[0])) in addresses for row in _connections(host))


def _parsed(text: str) -> Address | None:
    try:
        address = ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _default_interfaces(host: Host) -> set[str]:
    return {interface for network, interface in _routes(host) if network.prefixlen == 0}


def _towards(host: Host, peers: Iterable[Address]) -> set[str]:
    """The interfaces of the best route to each peer."""
    routes = list(_routes(host))
    interfaces: set[str] = set()
    for peer in peers:
        matches = [(network.prefixlen, interface) for network, interface in routes if peer in network]
        longest = max(matches, default=(0, ""))[0]
        interfaces.update(interface for length, interface in matches if length == longest)
    return interfaces


def _beneath(host: Host, upper: set[str]) -> set[str]:
    """These interfaces, and all that carry them: the ports of a bond or a bridge, and a VLAN's parent."""
    interfaces, todo = set(upper), list(upper)
    while todo:
        folder = f"{NET}/{todo.pop()}"
        lower = {name[len("lower_") :] for name in names(host, folder) if name.startswith("lower_")}
        if not lower and not link_name(host, f"{folder}/device/driver") and host.exists(f"{NET}/ovs-system"):
            # Open vSwitch hangs the ports of all its bridges beneath this one device.
            lower = {"ovs-system"}
        todo.extend(lower - interfaces)
        interfaces |= lower
    return interfaces


def rdma_storage(host: Host) -> RdmaStorage:
    modules = [name for name in _STORAGE_MODULES if host.exists(f"/sys/module/{name}")]
    disks = set(_nvme_over_rdma(host))
    mounts = []
    for row in _rows(host, "/proc/mounts", 4):
        source, path, kind, options = row[:4]
        by_option = {"rdma", "proto=rdma", "proto=rdma6"} & set(options.split(","))
        if by_option or "@o2ib" in source or kind == "beegfs" or re.sub(r"p\d+$", "", source) in disks:
            plain = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape.group(1), 8)), path)
            mounts.append({"path": plain, "source": source, "type": kind})
    return {"modules": modules, "mounts": mounts}


def _nvme_over_rdma(host: Host) -> Iterator[str]:
    for controller in names(host, "/sys/class/nvme"):
        folder = f"/sys/class/nvme/{controller}"
        if host.value(f"{folder}/transport") == "rdma":
            # With multipath, the path nvme0c1n2 serves the disk nvme0n2.
            paths = (re.fullmatch(r"(nvme\d+)(?:c\d+)?(n\d+)", name) for name in names(host, folder))
            yield from (f"/dev/{path.group(1)}{path.group(2)}" for path in paths if path)


def _rows(host: Host, path: str, width: int) -> Iterator[list[str]]:
    return (row for row in map(str.split, lines(host, path)) if len(row) >= width)


def _address(digits: str) -> Address:
    """Parse an address from procfs. procfs prints an address as 32-bit words in the processor's byte order."""
    parts = (int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8))
    address = ipaddress.ip_address(b"".join(parts))
    return getattr(address, "ipv4_mapped", None) or address


def _routes(host: Host) -> Iterator[tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, str]]:
    for row in _rows(host, "/proc/net/route", 8):
        if row[0] != "Iface" and _usable(row[3]):
            yield ipaddress.ip_network(f"{_address(row[1])}/{bin(int(row[7], 16)).count('1')}", False), row[0]
    for row in _rows(host, "/proc/net/ipv6_route", 10):
        if _usable(row[8]):
            yield ipaddress.IPv6Network((int(row[0], 16), int(row[1], 16)), False), row[9]


def _usable(flags: str) -> bool:
    return int(flags, 16) & (_ROUTE_UP | _ROUTE_REJECTS) == _ROUTE_UP


def _ssh_peers(host: Host) -> set[Address]:
    """The addresses of the SSH clients. They come from the socket table, because sudo drops SSH_CONNECTION."""
    ports = {22}
    for path in ("/etc/ssh/sshd_config", *host.glob("/etc/ssh/sshd_config.d/*.conf")):
        ports.update(map(int, re.findall(r"(?im)^port[\s=]+(\d+)", "\n".join(lines(host, path)))))
    return {
        _address(row[2].partition(":")[0]) for row in _connections(host) if int(row[1].partition(":")[2], 16) in ports
    }


def _connections(host: Host) -> list[list[str]]:
    tables = ("/proc/net/tcp", "/proc/net/tcp6")
    return [row for table in tables for row in _rows(host, table, 4) if row[3] == _ESTABLISHED]
