"""What a reload of the NIC driver would cut: the management link, and storage that runs over RDMA."""

from __future__ import annotations

import ipaddress
import re
import sys
from typing import Iterator

from .._host import Host
from .shapes import RdmaStorage
from .text import lines, link_name, names

_NET = "/sys/class/net"
_ESTABLISHED = "01"
_ROUTE_UP, _ROUTE_REJECTS = 0x1, 0x200
_STORAGE_MODULES = (
    "beegfs", "ib_iser", "ib_isert", "ib_srp", "ib_srpt", "ko2iblnd", "nvme_rdma", "nvmet_rdma", "rpcrdma", "xprtrdma",
)  # fmt: skip


def management_drivers(host: Host) -> list[str]:
    """The drivers beneath every default route, and beneath the route to each SSH client."""
    routes = list(_routes(host))
    interfaces = {interface for network, interface in routes if network.prefixlen == 0}
    for peer in _ssh_peers(host):
        matches = [(network.prefixlen, interface) for network, interface in routes if peer in network]
        longest = max(matches, default=(0, ""))[0]
        interfaces.update(interface for length, interface in matches if length == longest)

    drivers, todo = set(), list(interfaces)
    while todo:
        folder = f"{_NET}/{todo.pop()}"
        driver = link_name(host, f"{folder}/device/driver")
        lower = {name[len("lower_") :] for name in names(host, folder) if name.startswith("lower_")}
        if driver:
            drivers.add(driver)
        elif not lower and host.exists(f"{_NET}/ovs-system"):
            # Open vSwitch hangs the ports of all its bridges beneath this one device.
            lower = {"ovs-system"}
        todo.extend(lower - interfaces)
        interfaces |= lower
    return sorted(drivers)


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


def _address(digits: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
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


def _ssh_peers(host: Host) -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """The addresses of the SSH clients. They come from the socket table, because sudo drops SSH_CONNECTION."""
    ports = {22}
    for path in ("/etc/ssh/sshd_config", *host.glob("/etc/ssh/sshd_config.d/*.conf")):
        ports.update(map(int, re.findall(r"(?im)^port[\s=]+(\d+)", "\n".join(lines(host, path)))))
    return {
        _address(row[2].partition(":")[0])
        for table in ("/proc/net/tcp", "/proc/net/tcp6")
        for row in _rows(host, table, 4)
        if row[3] == _ESTABLISHED and int(row[1].partition(":")[2], 16) in ports
    }
