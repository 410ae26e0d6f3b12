"""What the site has set up on a host that a rail must not take over, shadow or disturb."""

from __future__ import annotations

import fnmatch
import ipaddress
import os
import re
from typing import Iterator, Mapping, Sequence

from ..._facts import network
from ..._facts.text import assignments, lines, link_name
from ..._host import Host
from ..._resources import Rail
from ..._state import LinkRecord
from . import live
from .managers import MANAGERS, LinkManager, Networkd, is_ours, owners

_MAIN, _LOCAL = 254, 255
# The routing protocols `boot` and `static`.
_BY_HAND = ("3", "4")
# The other profiles in /run are those that NetworkManager makes up for a link that has none.
_PROFILES = ("/etc/{}/*", "/usr/lib/{}/*", "/run/{}/netplan-*")
_OWN_ADDRESSES = "Or keep the site's addresses, with accel_rails: true."


def objections(host: Host, rails: Sequence[Rail], ours: Mapping[str, LinkRecord]) -> list[str]:
    """Why these rails can't have their addresses. `ours` are the links that we have changed before."""
    taken = {rail["number"]: _configured_by(host, rail, ours) for rail in rails}
    found = [f"{live.name_of(rail)} {taken[rail['number']]}" for rail in rails if taken[rail["number"]]]
    if found:
        more = f", and {len(found) - 3} more are the site's too" if len(found) > 3 else ""
        return [
            f"{'; '.join(found[:3])}{more}. Take it out there, or name other cards in accel_rails.nics. "
            f"{_OWN_ADDRESSES}"
        ]
    interfaces = {*ours, *(str(rail["interface"]) for rail in rails)}
    return list(dict.fromkeys(text for rail in rails for text in _overlaps(host, rail, interfaces, ours)))[:3]


def management(host: Host, interfaces: Sequence[str]) -> list[str]:
    """Why some of these interfaces must not change: the controller's connection or a default route runs over them."""
    session, links = network.ssh_session(host), live.links(host)
    used = network.controller_interfaces(host)
    used |= {
        name
        for name, link in links.items()
        for each in live.addresses(link)
        if session and each.startswith(f"{session[1]}/")
    }
    return [
        f"{name} carries the default route or this run's connection, so it is never changed. Reach the host by its "
        "management link, or name other cards in accel_rails.nics."
        for name in interfaces
        if name in used
    ]


def unmanageable(host: Host, manager: LinkManager, interfaces: Sequence[str], reloads: bool) -> list[str]:
    """Why the manager would not set these interfaces up as we do now. `reloads` says that it is asked to do so now."""
    if not host.live:
        return []
    if isinstance(manager, Networkd):
        names = [] if reloads else [os.path.basename(manager.files(name)[-1]) for name in interfaces]
        drop_ins = [path for name in names for path in host.glob(f"/etc/systemd/network/{name}.d/*.conf")]
        return [
            f"{path} adds to a rail's settings, and could not be tried before the next boot. Remove it."
            for path in drop_ins
        ]
    states = host.ask("nmcli", "--terse", "--fields", "DEVICE,STATE", "device").out.splitlines()
    ignored = ", ".join(name for name in interfaces if f"{name}:unmanaged" in states)
    remedy = "Take them out of its unmanaged-devices, or set accel_rails.manager."
    return [f"NetworkManager is told to leave {ignored} alone. {remedy}"] if ignored else []


def _overlaps(host: Host, rail: Rail, rails: set[str], ours: Mapping[str, LinkRecord]) -> Iterator[str]:
    """A wider route through a gateway, such as 10.0.0.0/8, is no overlap: like the default route, it is a catch-all."""
    subnet = ipaddress.IPv4Interface(rail["address"]).network
    remedy = "Give the rails a subnet that is free."
    if (session := network.ssh_session(host)) and session[0] in subnet:
        yield f"The rails' subnet {subnet} holds the address {session[0]} that this run connects from. {remedy}"
    for name, link in live.links(host).items():
        for address in live.addresses(link) if name not in rails else ():
            if ipaddress.IPv4Interface(address).network.overlaps(subnet):
                yield f"The rails' subnet {subnet} overlaps {address}, which this host has on {name}. {remedy}"
                return
    for route in live.routes(host):
        if route.get("dev") in rails or route["table"] == _LOCAL:
            continue
        if route["table"] == rail["table"]:
            yield f"The routing table {rail['table']} is in use on this host. Move the rails' with accel_rails.table."
        elif (
            route["table"] == _MAIN
            and route["dst"] != "default"
            and ipaddress.IPv4Network(route["dst"]).subnet_of(subnet)
        ):
            yield (
                f"The rails' subnet {subnet} holds {route['dst']}, which this host reaches by "
                f"{route.get('dev', 'a route')}. {remedy}"
            )
    sources = {each.partition("/")[0] for link in ours.values() for each in link["addresses"]} | {
        rail["address"].partition("/")[0]
    }
    if any(rule.get("table") == str(rail["table"]) and rule.get("src") not in sources for rule in live.rules(host)):
        yield f"The routing table {rail['table']} is in use on this host. Move the rails' with accel_rails.table."


def files_for(host: Host, rail: Rail) -> list[str]:
    """The site's files that configure a rail's interface."""
    mac = host.value(f"{network.NET}/{rail['interface']}/address").lower()
    readers = (_netplan, _networkd, _network_manager, _ifupdown)
    return [path for reader in readers for path in reader(host, rail, mac) if not is_ours(path)]


def gives(host: Host, rail: Rail, addresses: Sequence[str]) -> bool:
    """Whether the site's files give a rail one of these addresses."""
    text = " ".join(line for path in files_for(host, rail) for line in lines(host, path))
    return not {each.partition("/")[0] for each in addresses}.isdisjoint(re.findall(r"\d+(?:\.\d+){3}", text))


def routes_on(host: Host, name: str, record: LinkRecord) -> list[str]:
    """The routes over a link that somebody has added by hand. A routing daemon brings its own back."""
    return [
        route["dst"]
        for route in live.routes(host)
        if route.get("dev") == name
        and route["table"] not in record["tables"]
        and route.get("protocol", _BY_HAND[0]) in _BY_HAND
    ]


def _configured_by(host: Host, rail: Rail, ours: Mapping[str, LinkRecord]) -> str | None:
    """Say how the site configures a rail's interface, if it does."""
    name = str(rail["interface"])
    if paths := files_for(host, rail):
        return f"is configured by {paths[0]}"
    link = live.links(host).get(name, {})
    if "master" in link:
        return f"is a port of {link['master']}"
    # The very address that we would give is ours only if we have a file for it. Else a script of the site's has set it.
    known = [*([rail["address"]] if owners(host, name) else []), *(ours[name]["addresses"] if name in ours else [])]
    return next(
        (f"has the address {each}, which is not ours" for each in live.addresses(link) if each not in known), None
    )


def _netplan(host: Host, rail: Rail, mac: str) -> Iterator[str]:
    """Files that name the interface or its hardware address. What they match by pattern shows in networkd's."""
    for path in (path for top in ("/etc", "/run", "/lib") for path in host.glob(f"{top}/netplan/*.yaml")):
        text = " ".join(line.partition(" #")[0] for line in lines(host, path))
        if {rail["interface"], mac} & {*re.findall(r"[\w.-]+", text), *re.findall(r"[0-9a-f:]{17,}", text.lower())}:
            yield path


def _networkd(host: Host, rail: Rail, mac: str) -> Iterator[str]:
    name = str(rail["interface"])
    traits = {
        "Name": name,
        "MACAddress": mac,
        "PermanentMACAddress": mac,
        "Driver": link_name(host, f"{network.NET}/{name}/device/driver") or "",
        "Type": "infiniband" if rail.get("link_layer") == "infiniband" else "ether",
    }
    in_force = live.networkd_file(host, name)
    rendered = MANAGERS["netplan"].files(name)
    for path in host.glob("/etc/systemd/network/*.network") + host.glob("/run/systemd/network/*.network"):
        match = _section(host, path, "Match")
        fits = match and all(key in traits and _fits(traits[key], patterns) for key, patterns in match.items())
        # The initramfs leaves a catch-all for the boot, which ours is meant to beat.
        passing = path == rendered[1] or os.path.basename(path).startswith("zzzz-dracut")
        if (fits or path == in_force) and not passing:
            yield path


def _fits(value: str, patterns: str) -> bool:
    found = any(fnmatch.fnmatch(value.lower(), pattern.lower()) for pattern in patterns.lstrip("!").split())
    return found != patterns.startswith("!")


def _network_manager(host: Host, rail: Rail, mac: str) -> Iterator[str]:
    """Profiles that connect by themselves. An installer leaves one that does not for every port."""
    name = str(rail["interface"])
    for path in (
        path for pattern in _PROFILES for path in host.glob(pattern.format("NetworkManager/system-connections"))
    ):
        connection = _section(host, path, "connection")
        macs = {_section(host, path, kind).get("mac-address", "").lower() for kind in ("ethernet", "infiniband")}
        named = connection.get("interface-name") == name or _section(host, path, "vlan").get("parent") == name
        matched = _fits(name, _section(host, path, "match").get("interface-name", "").replace(";", " "))
        if (named or matched or (mac and mac in macs)) and connection.get("autoconnect") != "false":
            yield path
    for path in host.glob("/etc/sysconfig/network*/ifcfg-*"):
        values = assignments(host, path)
        named = name in (values.get("DEVICE"), values.get("PHYSDEV"), path.rpartition("ifcfg-")[2])
        off = values.get("ONBOOT", "").lower() == "no" or values.get("STARTMODE") in ("off", "manual")
        if (named or (mac and values.get("HWADDR", "").lower() == mac)) and not off:
            yield path


def _ifupdown(host: Host, rail: Rail, _mac: str) -> Iterator[str]:
    for path in ["/etc/network/interfaces", *host.glob("/etc/network/interfaces.d/*")]:
        if any(line.split()[:2] == ["iface", rail["interface"]] for line in lines(host, path)):
            yield path


def _section(host: Host, path: str, name: str) -> dict[str, str]:
    """One section of an INI file. The values of a key that is repeated are joined, as systemd joins its lists."""
    found: dict[str, str] = {}
    inside = False
    for line in lines(host, path):
        key, sign, value = (part.strip() for part in line.partition("="))
        if line.startswith("["):
            inside = line == f"[{name}]"
        elif inside and sign:
            found[key] = f"{found.get(key, '')} {value}".strip()
    return found
