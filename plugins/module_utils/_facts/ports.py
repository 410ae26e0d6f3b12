"""RDMA ports, from sysfs, which holds what ibstat prints and needs no package."""

from __future__ import annotations

from .._host import Host
from .pci import ADDRESS
from .shapes import RdmaPort
from .text import link_name, names

INFINIBAND = "/sys/class/infiniband"


def rdma_ports(host: Host) -> list[RdmaPort]:
    devices = sorted(names(host, INFINIBAND), key=lambda name: (name.rstrip("0123456789"), len(name), name))
    return [read_port(host, device, number) for device in devices for number in port_numbers(host, device)]


def port_numbers(host: Host, device: str) -> list[int]:
    return sorted(int(name) for name in names(host, f"{INFINIBAND}/{device}/ports") if name.isdigit())


def read_port(host: Host, device: str, number: int) -> RdmaPort:
    parent = link_name(host, f"{INFINIBAND}/{device}/device") or ""
    folder = f"{INFINIBAND}/{device}/ports/{number}"
    return {
        "device": device,
        "port": number,
        "address": parent if ADDRESS.fullmatch(parent) else None,
        "state": host.value(f"{folder}/state").rpartition(" ")[2].lower() or "unknown",
        "link_layer": host.value(f"{folder}/link_layer").lower() or "unknown",
        "rate_gbps": _rate(host.value(f"{folder}/rate")),
    }


def node_guid(host: Host, device: str) -> str | None:
    """The adapter's GUID as the fabric's tools print it: 16 hexadecimal digits."""
    return host.value(f"{INFINIBAND}/{device}/node_guid").replace(":", "").lower() or None


def _rate(text: str) -> float | None:
    try:
        rate = float(text.partition(" ")[0])
    except ValueError:
        return None
    return int(rate) if rate.is_integer() else rate
