"""The running kernel's links, addresses, routes and rules, as iproute2 reports them, and who is using a rail."""

from __future__ import annotations

import ipaddress
import json
import re
from typing import Any, Dict, Iterable

from ..._errors import FleetError
from ..._facts import network
from ..._facts.text import assignments, names
from ..._host import Host
from ..._resources import Rail
from ..._users import accelerator_users
from ..step import Run

Entry = Dict[str, Any]
_VERBS = "/sys/class/infiniband_verbs"


def name_of(rail: Rail) -> str:
    return f"rail {rail['number']} ({rail['interface'] or rail['device'] or rail['pci']})"


def priority_of(table: int) -> int:
    """The priority of the rule that leads to a rail's table: 1001 for table 101, and so ahead of the main table's."""
    return table + 900


def _ip(host: Host, *words: str) -> list[Entry]:
    if not host.live:
        return []
    # Numeric, since a site may have named our tables' numbers.
    result = host.ask("ip", "-json", "-Numeric", *words)
    if not result.ok:
        raise FleetError(f"Could not read the network with `ip {' '.join(words)}`: {result.reason} Install iproute2.")
    return [entry for entry in json.loads(result.out or "[]") if entry]


def links(host: Host) -> dict[str, Entry]:
    return {link["ifname"]: link for link in _ip(host, "address", "show")}


def networkd_file(host: Host, name: str) -> str | None:
    """The file by which networkd has set a link up."""
    index = links(host).get(name, {}).get("ifindex")
    return assignments(host, f"/run/systemd/netif/links/{index}").get("NETWORK_FILE")


def addresses(link: Entry) -> list[str]:
    """A link's IPv4 addresses, each with its prefix length. Link-local ones are left out."""
    found = [each for each in link.get("addr_info", []) if each.get("family") == "inet"]
    return [f"{each['local']}/{each['prefixlen']}" for each in found if not each["local"].startswith("169.254.")]


def is_up(link: Entry) -> bool:
    return "UP" in link["flags"]


def has_carrier(link: Entry) -> bool:
    return "LOWER_UP" in link["flags"]


def routes(host: Host) -> list[Entry]:
    """The IPv4 routes of all tables, each with its `table` as a number."""
    return [
        {**route, "table": int(route.get("table", 254))} for route in _ip(host, "-4", "route", "show", "table", "all")
    ]


def rules(host: Host) -> list[Entry]:
    return _ip(host, "-4", "-details", "rule", "show")


def route_to(host: Host, destination: str, source: str | None = None) -> Entry:
    """The route that the kernel would take, which is empty if it has none. Nothing is sent."""
    result = host.ask("ip", "-json", "route", "get", destination, *(["from", source] if source else []))
    return dict(json.loads(result.out)[0]) if result.ok else {}


def neighbour_of(host: Host, address: str) -> str | None:
    """Some address in the same subnet that is not this host's own."""
    own = {ipaddress.ip_interface(each).ip for link in links(host).values() for each in addresses(link)}
    return next((str(each) for each in ipaddress.ip_interface(address).network.hosts() if each not in own), None)


def wrong_way(host: Host, interface: str, address: str) -> str | None:
    """Say where packets from a rail's address go, unless they leave by its own interface."""
    peer = neighbour_of(host, address)
    way = route_to(host, peer, address.partition("/")[0]).get("dev") if peer else interface
    return None if way == interface else f"its packets leave by {way or 'no interface'}"


def differences(host: Host, rail: Rail, mtu: int | None) -> list[str]:
    """How a rail differs from what is wanted. Without a carrier, its manager may be holding the rest back."""
    interface, address = str(rail["interface"]), rail["address"]
    link = links(host).get(interface)
    if link is None:
        return []
    if not is_up(link):
        return ["it is switched off"]
    if not has_carrier(link):
        return []
    found = []
    if mtu and link["mtu"] != mtu:
        found.append(f"its MTU is {link['mtu']}, not {mtu}")
    if address not in addresses(link):
        return [*found, f"it lacks its address {address}"]
    if not any(
        rule.get("src") == address.partition("/")[0] and rule.get("table") == str(rail["table"]) for rule in rules(host)
    ):
        found.append(f"it lacks its rule for table {rail['table']}")
    own = [route for route in routes(host) if route["table"] == rail["table"] and route.get("dev") == interface]
    wanted = [
        (str(ipaddress.ip_interface(address).network), None),
        *([("default", rail["gateway"])] if rail["gateway"] else []),
    ]
    if not set(wanted) <= {(route["dst"], route.get("gateway")) for route in own}:
        found.append(f"table {rail['table']} lacks a route")
    return found or list(filter(None, [wrong_way(host, interface, address)]))


def verified_rails(run: Run) -> dict[str | None, Rail]:
    """The rails with which the host last verified, by interface."""
    networks = [resource["network"] for resource in run.state.good_resources() if resource["type"] == "rails"]
    return {rail["interface"]: rail for each in networks for rail in each["rails"]}


def in_use(run: Run, rails: Iterable[Rail]) -> bool:
    """Whether a change to these rails could hurt running work. Those who hold their devices join `run.rail_users`.

    A job opens its connections as it needs them. So a rail that has an address is in use while an accelerator is.
    """
    host, rails = run.host, list(rails)
    if not host.live or not rails:
        return False
    devices = {rail.get("device") for rail in rails}
    files = [name for name in names(host, _VERBS) if host.value(f"{_VERBS}/{name}/ibdev") in devices]
    holders = accelerator_users(host, re.compile(f"/dev/infiniband/({'|'.join(files)})$")) if files else []
    run.rail_users += [holder for holder in holders if holder not in run.rail_users]
    interfaces = {str(rail["interface"]) for rail in rails}
    own = {each.partition("/")[0] for name in interfaces for each in addresses(links(host).get(name, {}))}
    if holders or not own:
        return bool(holders)
    return bool(
        accelerator_users(host) or interfaces & network.storage_interfaces(host) or network.has_connections(host, own)
    )
