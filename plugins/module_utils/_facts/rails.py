"""The RDMA links of a machine, and which of them are rails: the NICs that sit beside its accelerators."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from .._host import Host
from . import network, ownership, pci
from .ports import INFINIBAND
from .shapes import Accelerator, Device, DeviceFacts, Facts, RdmaLink, RdmaPort
from .text import names

_LINK_LAYERS = {"1": "ethernet", "32": "infiniband"}
# The host's own addresses take the first free slots of a table that may have hundreds.
_GID_SLOTS = 16


def read_links(host: Host, devices: DeviceFacts, has_controller: bool = True) -> list[RdmaLink]:
    """A link for each port of the host's own NICs, and for each RDMA device that is on no card, such as soft-RoCE.

    Where no controller has called, all SSH clients are users and jobs, which tell nothing of the management link.
    """
    facts: Facts = {**devices}
    own = ownership.own_devices(facts)
    links = [_link(host, port, None) for port in devices["rdma_ports"] if not port["address"]]
    for nic in own["nics"]:
        ports = [port for port in devices["rdma_ports"] if port["address"] == nic["address"]]
        links += [_link(host, port, nic) for port in ports or [RdmaPort()]]
    if not links:
        return []
    management = network.controller_interfaces(host) if has_controller else network.routed_interfaces(host)
    storage = network.storage_interfaces(host)
    for link in links:
        link["management"], link["storage"] = link["interface"] in management, link["interface"] in storage
    _number_rails(own["accelerators"], ownership.fabric_nics(own["nics"]), links)
    return links


def rails_of(facts: Facts) -> list[RdmaLink]:
    """The links that were found to be rails, in their order."""
    rails = [link for link in facts.get("rdma_links") or [] if link["rail"] is not None]
    return sorted(rails, key=lambda link: link["rail"] or 0)


def unaddressed(rails: Sequence[RdmaLink]) -> str:
    """How many of these rails lack an address, in words. It is empty if none does."""
    bare = sum(map(lacks_address, rails))
    return f"{bare} of {len(rails)} RoCE rails have no address" if bare else ""


def lacks_address(link: RdmaLink) -> bool:
    return link["link_layer"] == "ethernet" and bool(link["device"]) and not link["addressed"]


def gids(host: Host, device: str, port: int, slots: int | None = None) -> dict[str, int]:
    """The RoCE v2 GIDs of a port, each with its index. An empty slot has no type that can be read."""
    folder = f"{INFINIBAND}/{device}/ports/{port}"
    indexes = sorted(int(name) for name in names(host, f"{folder}/gids") if name.isdigit())[:slots]
    filled = [index for index in indexes if host.value(f"{folder}/gid_attrs/types/{index}") == "RoCE v2"]
    return {host.value(f"{folder}/gids/{index}"): index for index in filled}


def _link(host: Host, port: RdmaPort, nic: Device | None) -> RdmaLink:
    device, number = port.get("device"), port.get("port", 1)
    interface = _interface(host, nic["address"], number) if nic else None
    if not nic and device:
        interface = host.value(f"{INFINIBAND}/{device}/parent") or None
    layer = port.get("link_layer") or _LINK_LAYERS.get(host.value(f"{network.NET}/{interface}/type"), "unknown")
    table = gids(host, device, number, _GID_SLOTS) if device and layer == "ethernet" else {}
    return {
        "address": nic["address"] if nic else None,
        "vendor": nic["vendor"] if nic else None,
        "interface": interface,
        "device": device,
        "port": number,
        "link_layer": layer,
        "addressed": any(not gid.startswith("fe80") for gid in table),
        "rail": None,
        "doubtful": False,
    }


def _interface(host: Host, address: str, port: int) -> str | None:
    """A port's own interface. Partitions of IPoIB and the representors of virtual functions are listed beside it."""
    folder = f"{pci.DEVICES}/{address}/net"
    own = [
        name
        for name in names(host, folder)
        if not host.exists(f"{folder}/{name}/parent") and "vf" not in host.value(f"{folder}/{name}/phys_port_name")
    ]
    by_port = [name for name in own if host.value(f"{folder}/{name}/dev_port") == str(port - 1)]
    return min(by_port or own, key=len, default=None)


def _card(address: str | None) -> str:
    return str(address).rpartition(".")[0]


def _nearness(gpu: Accelerator, nic: Device) -> tuple[int, bool]:
    return len(set(gpu["bridges"]) & set(nic["bridges"])), gpu["numa"] == nic["numa"]


def _number_rails(gpus: Sequence[Accelerator], nics: Sequence[Device], links: list[RdmaLink]) -> None:
    """Give each accelerator, in the order of the bus, the nearest card of the compute fabric that is still free.

    Accelerators that have fewer cards between them share one.
    """
    first = {link["address"]: link for link in reversed(links)}
    cards = _compute_cards(gpus, nics, links)
    models = Counter(nic["pci_id"] for nic in cards)
    # Accelerators by the cards that are nearest to them. Those behind one switch have the same.
    sharing: dict[tuple[str, ...], list[str]] = {}
    for gpu in gpus if cards else ():
        ranks = {nic["address"]: (_nearness(gpu, nic), models[nic["pci_id"]]) for nic in cards}
        best = max(ranks.values())
        sharing.setdefault(tuple(address for address in ranks if ranks[address] == best), []).append(gpu["address"])
    chosen: dict[str, str] = {}
    for nearest, members in sorted(sharing.items(), key=lambda item: len(item[0])):
        free = [address for address in nearest if address not in chosen.values()]
        spare = [address for address in free if not first[address]["storage"]]
        eligible = spare if len(spare) >= len(members) else free
        for member, address in zip(sorted(members), eligible):
            chosen[member] = address
            first[address]["doubtful"] = len(eligible) > len(members)
    for number, member in enumerate(sorted(chosen)):
        first[chosen[member]]["rail"] = number


def _compute_cards(gpus: Sequence[Accelerator], nics: Sequence[Device], links: list[RdmaLink]) -> list[Device]:
    """The first function of each card that is of the compute fabric's kind.

    Storage and management cards differ from those in their link layer, their number of ports or their place. The kind
    with the most cards behind the accelerators' own switches wins, and then the kind with the most cards.
    """
    physical = [nic for nic in nics if not nic["virtual_function"]] or list(nics)
    by_card: dict[str, list[RdmaLink]] = {}
    for link in links:
        if any(nic["address"] == link["address"] for nic in physical):
            by_card.setdefault(_card(link["address"]), []).append(link)
    kinds: dict[tuple[str, str, int], list[Device]] = {}
    for nic in physical:
        ports = by_card[_card(nic["address"])]
        if ports[0]["address"] == nic["address"] and not any(port["management"] for port in ports):
            kinds.setdefault((nic["vendor"], ports[0]["link_layer"], len(ports)), []).append(nic)

    def beside(cards: list[Device]) -> list[Device]:
        return [nic for nic in cards if any(_nearness(gpu, nic)[0] for gpu in gpus)]

    def serves_storage(nic: Device) -> bool:
        return any(port["storage"] for port in by_card[_card(nic["address"])])

    # Storage may share the compute fabric, so it rules out only cards that have no other sign of being rails.
    candidates = [
        beside(cards) or cards for cards in kinds.values() if beside(cards) or not all(map(serves_storage, cards))
    ]
    return max(
        candidates,
        key=lambda cards: (len(beside(cards)), len(cards), not any(map(serves_storage, cards))),
        default=[],
    )
