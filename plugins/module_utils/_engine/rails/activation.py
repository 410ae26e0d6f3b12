"""The shell commands that bring a rail's link from one state to another, once its files have changed.

Its manager does that where it can without touching another link. Where it can't, `ip` does what the manager will do at
the next boot.
"""

from __future__ import annotations

import ipaddress
import os
import shlex
from typing import Iterator, Mapping, NamedTuple, Sequence

from ..._facts.text import assignments
from ..._host import Host
from ..._resources import Rail
from ..._state import LinkRecord
from . import live
from .managers import MANAGERS, LinkManager, Netplan, Networkd, is_ours

# The kernel's own rules, and those that networkd has made. By number, as `ip -Numeric` gives them.
_SAFE_PROTOCOLS = ("2", "4")
# For a link that has a file of ours, where the state file is lost.
UNRECORDED = LinkRecord(mtu=None, up=True, addresses=[], tables=[])


class LinkState(NamedTuple):
    """A link, as far as it is ours. `manager` is the one that has a file for it."""

    manager: LinkManager | None
    mtu: int | None
    up: bool = True
    addresses: Sequence[str] = ()
    routes: Sequence[tuple[str, str | None, int]] = ()  # Destination, gateway and table.
    rules: Sequence[tuple[str, int]] = ()  # Source and table.

    @classmethod
    def wanted(cls, manager: LinkManager | None, rail: Rail, mtu: int | None) -> LinkState:
        address, table = ipaddress.ip_interface(rail["address"]), rail["table"]
        routes: list[tuple[str, str | None, int]] = [(str(address.network), None, table)]
        if rail["gateway"]:
            routes.append(("default", rail["gateway"], table))
        return cls(manager, mtu, True, [str(address)], routes, [(str(address.ip), table)])

    @classmethod
    def observed(cls, host: Host, manager: LinkManager | None, name: str, record: LinkRecord) -> LinkState:
        link = live.links(host)[name]
        own = [route for route in live.routes(host) if route.get("dev") == name and route["table"] in record["tables"]]
        # A gateway is reached by the route to its subnet, so that comes first.
        routes = [
            (route["dst"], route.get("gateway"), route["table"])
            for route in sorted(own, key=lambda route: "gateway" in route)
        ]
        present = {(rule.get("src"), rule.get("table")) for rule in live.rules(host)}
        rules = [(source, table) for source, table in _rules_of(record) if (source, str(table)) in present]
        addresses = [address for address in live.addresses(link) if address in record["addresses"]]
        return cls(manager, link["mtu"], live.is_up(link), addresses, routes, rules)


def may_reload(host: Host, manager: LinkManager) -> bool:
    """Whether the manager can read its files again and leave the other links as they are.

    networkd sets up anew every link whose file is newer, and netplan rewrites all of its at each reload of systemd.
    And whenever networkd sets a link up, it deletes the routing rules of others, such as a CNI plugin's.
    """
    if not isinstance(manager, Networkd):
        return True
    if isinstance(manager, Netplan) or any(_unread_files(host)):
        return False
    foreign = any(rule.get("protocol") not in _SAFE_PROTOCOLS for rule in live.rules(host))
    return not (foreign and _drops_foreign_rules(host))


def commands(
    reloading: Mapping[LinkManager, Sequence[str]],
    states: Mapping[str, LinkState],
    records: Mapping[str, LinkRecord],
    staying: Sequence[Rail],
) -> list[str]:
    """The commands that take the links to `states`.

    `reloading` are the managers that are to read their files, each with the interfaces concerned.

    Links may have swapped addresses and tables. So all are cleared before any is set up, and the rules of the rails
    that are `staying` as they are, are spared.
    """
    spared = {(rail["address"].partition("/")[0], rail["table"]) for rail in staying}
    found = [command for manager, names in reloading.items() for command in manager.reload(names)]
    for name, state in states.items():
        found += _clear(name, state, records.get(name, UNRECORDED), spared)
    for name, state in states.items():
        link = shlex.join(["ip", "link", "set", "dev", name])
        if state.mtu and not (state.manager and state.manager.restores_mtu):
            found.append(f"{link} mtu {state.mtu}")
        if state.manager and state.manager in reloading:
            found += [f"{link} up", state.manager.activate(name)]
            continue
        if state.addresses:
            found.append(_deaf_to_routers(name))
        found += [f"{link} {'up' if state.up else 'down'}", *_add(name, state)]
    return found


def remains(host: Host, rail: Rail, record: LinkRecord) -> list[str]:
    """What a rail has of our earlier settings. networkd brings back what it last read whenever the link comes up."""
    name = str(rail["interface"])
    if name not in live.links(host):
        return []
    present = LinkState.observed(host, None, name, record)
    found = [f"it has its earlier address {each}" for each in present.addresses if each != rail["address"]]
    wanted = LinkState.wanted(None, rail, None).routes
    return found or ["it has an earlier route" for route in present.routes if route[1] and route not in wanted][:1]


def is_held_by_networkd(host: Host, name: str) -> bool:
    """Whether networkd has read a file of ours for this link."""
    in_force = live.networkd_file(host, name)
    return any(in_force in manager.files(name) for manager in MANAGERS.values())


def switch_on(name: str) -> str:
    return f"{_deaf_to_routers(name)}; ip link set dev {shlex.quote(name)} up"


def _deaf_to_routers(name: str) -> str:
    """A router on the rail could otherwise give the host a default route."""
    return f"(echo 0 >{shlex.quote(f'/proc/sys/net/ipv6/conf/{name}/accept_ra')}) 2>/dev/null"


def _rules_of(record: LinkRecord) -> list[tuple[str, int]]:
    return sorted({(address.partition("/")[0], table) for address in record["addresses"] for table in record["tables"]})


def _clear(name: str, state: LinkState, record: LinkRecord, spared: set[tuple[str, int]]) -> Iterator[str]:
    """Take away what we have given the link before. A manager drops only what it has set itself."""
    device = shlex.quote(name)
    for address in record["addresses"]:
        if address not in state.addresses:
            yield f"ip address del {address} dev {device} 2>/dev/null"
    for table in record["tables"]:
        yield f"ip route flush dev {device} table {table} 2>/dev/null"
    for source, table in sorted(set(_rules_of(record)) - spared):
        yield f"while ip rule del from {source} table {table} 2>/dev/null; do :; done"


def _add(name: str, state: LinkState) -> Iterator[str]:
    device = shlex.quote(name)
    for address in state.addresses:
        yield f"ip address replace {address} {'' if address.endswith('/31') else 'broadcast + '}dev {device}"
    for destination, gateway, table in state.routes:
        yield (
            f"ip route replace {destination} {f'via {gateway} ' if gateway else ''}dev {device} table {table} proto "
            "static"
        )
    for source, table in state.rules:
        # networkd deletes no rule that says it is the kernel's.
        yield f"ip rule add priority {live.priority_of(table)} from {source} table {table} protocol kernel"


def _unread_files(host: Host) -> Iterator[bool]:
    """For each of the site's files, whether it is gone, or newer than networkd's last note of any link's state."""
    states = host.glob("/run/systemd/netif/links/*")
    used = {assignments(host, state).get("NETWORK_FILE", ""): os.path.getmtime(state) for state in states}
    newest = max(used.values(), default=0)
    yield from (not host.exists(path) for path in used if path)
    for path in (
        path
        for top in ("/etc", "/run")
        for pattern in ("*", "*.d/*")
        for path in host.glob(f"{top}/systemd/network/{pattern}")
    ):
        main = path.partition(".d/")[0]
        if os.path.isfile(path) and not is_ours(main):
            yield os.path.getmtime(path) > used.get(main, newest)


def _drops_foreign_rules(host: Host) -> bool:
    drop_ins = {
        os.path.basename(path): path
        for top in ("/usr/lib", "/run", "/etc")
        for path in host.glob(f"{top}/systemd/networkd.conf.d/*.conf")
    }
    paths = ["/etc/systemd/networkd.conf", *(drop_ins[name] for name in sorted(drop_ins))]
    values = [assignments(host, path).get("ManageForeignRoutingPolicyRules") for path in paths]
    return ["yes", *filter(None, values)][-1].lower() not in ("no", "false", "off", "0")
