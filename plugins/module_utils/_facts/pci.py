"""PCI functions as sysfs shows them, and the little that we need of their configuration space.

Each word of configuration space is a slow bus access, and a trap in a virtual machine, so the capability lists are
walked entry by entry. Users other than root get the first 64 bytes only.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Container

from .._host import Host
from .text import link_name, names, read_at

DEVICES = "/sys/bus/pci/devices"
ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_ROOT_BUS = re.compile(r"pci[0-9a-f]{4,}:[0-9a-f]{2}")

_HAS_CAPABILITIES = 0x10
_VENDOR_CAPABILITY = 0x09
_EXTENDED_SPACE = 0x100
_ACS_CAPABILITY = 0x0D
_ACS_REDIRECTS = 0x04 | 0x08  # Requests and completions. Source validation alone sends nothing upstream.


@dataclass(frozen=True)
class Function:
    address: str
    pci_id: str
    pci_class: str
    numa: int | None
    driver: str | None
    override: str | None
    physical_function: str | None
    root_bus: str | None
    bridges: tuple[str, ...]

    @property
    def vendor(self) -> str:
        return self.pci_id[:4]

    @property
    def is_vga(self) -> bool:
        return self.pci_class == "0300"

    @property
    def card(self) -> str:
        return self.address.rpartition(".")[0]


def scan(host: Host, vendors: set[str], addresses: Container[str] = ()) -> list[Function]:
    """The functions of some vendors, and those at `addresses`, by address."""
    found = []
    for address in names(host, DEVICES):
        folder = host.resolve(f"{DEVICES}/{address}")
        vendor = _hex(host, f"{folder}/vendor")
        if vendor not in vendors and address not in addresses:
            continue
        above = folder.split("/")[:-1]
        numa = host.value(f"{folder}/numa_node")
        found.append(
            Function(
                address=address,
                pci_id=f"{vendor}:{_hex(host, f'{folder}/device')}",
                pci_class=_hex(host, f"{folder}/class")[:4],
                numa=int(numa) if numa.isdigit() else None,
                driver=link_name(host, f"{folder}/driver"),
                override=driver_override(host, address),
                physical_function=link_name(host, f"{folder}/physfn"),
                root_bus=next(filter(_ROOT_BUS.fullmatch, above), None),
                bridges=tuple(filter(ADDRESS.fullmatch, above)),
            )
        )
    return found


def pci_id(host: Host, address: str) -> str:
    """A function's vendor and device, such as 10de:2330."""
    folder = f"{DEVICES}/{address}"
    return f"{_hex(host, f'{folder}/vendor')}:{_hex(host, f'{folder}/device')}"


def driver_override(host: Host, address: str) -> str | None:
    """The only driver that the kernel will bind to a function, where the site has named one."""
    name = host.value(f"{DEVICES}/{address}/driver_override")
    return None if name in ("", "(null)") else name


def is_vgpu(host: Host, address: str) -> bool | None:
    """Whether NVIDIA's vendor capability carries the signature of a vGPU. None where it can't be read."""
    status, pointer = _config(host, address, 0x06, 1), _config(host, address, 0x34, 1)
    if not status or not pointer:
        return None
    offset = pointer[0] if status[0] & _HAS_CAPABILITIES else 0
    seen = {0}
    while offset not in seen:
        seen.add(offset)
        entry = _config(host, address, offset, 5)
        if len(entry) < 5:
            return None
        if entry[0] == _VENDOR_CAPABILITY and entry[3:] == b"VF":
            return True
        offset = entry[1]
    return False


def redirects(host: Host, address: str) -> bool | None:
    """Whether a bridge's ACS sends peer traffic up to the root complex. None where it can't be read."""
    offset, seen = _EXTENDED_SPACE, set()
    while offset >= _EXTENDED_SPACE and offset not in seen:
        seen.add(offset)
        entry = _config(host, address, offset, 8)
        if len(entry) < 8:
            # Conventional PCI ends at 256 bytes and has no ACS.
            return False if offset == _EXTENDED_SPACE and _config(host, address, 0xFC, 4) else None
        header = int.from_bytes(entry[:4], "little")
        if header == 0xFFFFFFFF:
            return None
        if header & 0xFFFF == _ACS_CAPABILITY:
            return bool(entry[6] & _ACS_REDIRECTS)
        offset = header >> 20 & 0xFFC
    return False


def manages_nvlink(host: Host, address: str) -> bool | None:
    """Whether a NIC's product data marks it as the way to the NVLink switches. None where only root may tell."""
    path = f"{DEVICES}/{address}/vpd"
    data = read_at(host, path, 0, 4096)
    return None if not data and host.exists(path) else b"SW_MNG" in data


def _config(host: Host, address: str, offset: int, size: int) -> bytes:
    return read_at(host, f"{DEVICES}/{address}/config", offset, size)


def _hex(host: Host, path: str) -> str:
    return host.value(path).lower().replace("0x", "", 1)
