"""The three programs that may manage a host's links: each one's file for a rail, and how to have it read.

No command here names a link that is not a rail.
"""

from __future__ import annotations

import fnmatch
import ipaddress
import shlex
import uuid
from typing import Sequence

from ..._errors import FleetError
from ..._facts.daemons import is_enabled
from ..._host import HEADER, Host
from ..._resources import Rail
from .. import systemd
from .live import priority_of

NETWORKD_UNIT, NETWORK_MANAGER_UNIT = "systemd-networkd.service", "NetworkManager.service"


class LinkManager:
    name = ""
    # `{}` stands for the interface. The first is kept, and any other lasts until the next boot.
    paths: tuple[str, ...] = ()
    mode = 0o644
    # It notes the MTU that it finds, and goes back to that. So nobody else may set one before it.
    restores_mtu = False

    def texts(self, rail: Rail, mtu: int | None) -> list[str]:
        """The text for each of `paths`."""
        raise NotImplementedError

    def reload(self, interfaces: Sequence[str]) -> list[str]:
        """Shell commands that have it read the files of these interfaces, or forget those that are gone."""
        raise NotImplementedError

    def activate(self, interface: str) -> str:
        raise NotImplementedError

    def files(self, interface: str) -> list[str]:
        return [path.format(interface) for path in self.paths]

    def configured(self, host: Host) -> list[str]:
        """The interfaces that have a file of ours."""
        before, _unused, after = self.paths[0].partition("{}")
        return [path[len(before) : -len(after)] for path in host.glob(self.paths[0].format("*"))]


class Networkd(LinkManager):
    name = "networkd"
    # The first file that matches a link is the only one that counts.
    paths: tuple[str, ...] = ("/etc/systemd/network/05-accel-fleet-{}.network",)

    def texts(self, rail: Rail, mtu: int | None) -> list[str]:
        address, table = ipaddress.ip_interface(rail["address"]), rail["table"]
        sections = [
            f"[Match]\nName={rail['interface']}\n",
            "[Link]\nRequiredForOnline=no\n" + (f"MTUBytes={mtu}\n" if mtu else ""),
            # An address that went with a flapping link would take its GID, and every connection, along.
            f"[Network]\nAddress={address}\nLinkLocalAddressing=no\nIPv6AcceptRA=no\nConfigureWithoutCarrier=yes\n",
            f"[Route]\nDestination={address.network}\nScope=link\nTable={table}\n",
            f"[RoutingPolicyRule]\nFrom={address.ip}/32\nTable={table}\nPriority={priority_of(table)}\n",
        ]
        if rail["gateway"]:
            sections.append(f"[Route]\nDestination=0.0.0.0/0\nGateway={rail['gateway']}\nTable={table}\n")
        return [HEADER + "\n".join(sections)]

    def reload(self, interfaces: Sequence[str]) -> list[str]:
        return ["networkctl reload"]

    def activate(self, interface: str) -> str:
        return shlex.join(["networkctl", "reconfigure", interface])


class Netplan(Networkd):
    """Rails that netplan manages.

    `netplan apply` acts on every link, and `netplan generate` reloads systemd. We run neither.

    So that networkd never reads an older one, we also write the rail's file that netplan makes for it at each boot.
    """

    name = "netplan"
    paths = ("/etc/netplan/90-accel-fleet-{}.yaml", "/run/systemd/network/10-netplan-{}.network")
    mode = 0o600

    def texts(self, rail: Rail, mtu: int | None) -> list[str]:
        address, table = ipaddress.ip_interface(rail["address"]), rail["table"]
        settings = [
            "renderer: networkd",
            f"addresses: [{address}]",
            *([f"mtu: {mtu}"] if mtu else []),
            "optional: true",
            "ignore-carrier: true",
            "link-local: []",
            "accept-ra: false",
            "routes:",
            f"  - {{to: {address.network}, scope: link, table: {table}}}",
            *([f"  - {{to: 0.0.0.0/0, via: {rail['gateway']}, table: {table}}}"] if rail["gateway"] else []),
            "routing-policy:",
            f"  - {{from: {address.ip}/32, table: {table}, priority: {priority_of(table)}}}",
        ]
        body = "".join(f"      {line}\n" for line in settings)
        return [
            f'{HEADER}network:\n  version: 2\n  ethernets:\n    "{rail["interface"]}":\n{body}',
            *super().texts(rail, mtu),
        ]


class NetworkManager(LinkManager):
    name = "networkmanager"
    paths = ("/etc/NetworkManager/system-connections/accel-fleet-{}.nmconnection",)
    restores_mtu = True
    mode = 0o600

    def texts(self, rail: Rail, mtu: int | None) -> list[str]:
        interface, address, table = str(rail["interface"]), ipaddress.ip_interface(rail["address"]), rail["table"]
        kind = "infiniband" if rail["link_layer"] == "infiniband" else "ethernet"
        routes = [str(address.network), *([f"0.0.0.0/0,{rail['gateway']}"] if rail["gateway"] else [])]
        lines = [
            f"[connection]\nid=accel-fleet-{interface}\nuuid={_uuid(interface)}\ntype={kind}\ninterface-name={interface}",
            "autoconnect-priority=100\nautoconnect-retries=0\nwait-device-timeout=0",
            f"\n[{kind}]",
            *(["transport-mode=datagram"] if kind == "infiniband" else []),
            *([f"mtu={mtu}"] if mtu else []),
            f"\n[ipv4]\nmethod=manual\naddress1={address}\nnever-default=true",
            *(f"route{n}={route}\nroute{n}_options=table={table}" for n, route in enumerate(routes, 1)),
            f"routing-rule1=priority {priority_of(table)} from {address.ip}/32 table {table}",
            "\n[ipv6]\nmethod=disabled\n",
        ]
        return [HEADER + "\n".join(lines)]

    def reload(self, interfaces: Sequence[str]) -> list[str]:
        # Loading a file that is gone drops its profile.
        return [shlex.join(["nmcli", "connection", "load", *(self.files(name)[0] for name in interfaces)])]

    def activate(self, interface: str) -> str:
        return f"nmcli --wait 0 connection up uuid {_uuid(interface)}"


MANAGERS = {manager.name: manager for manager in (Netplan(), Networkd(), NetworkManager())}


def owners(host: Host, interface: str) -> list[LinkManager]:
    """The managers that have a file of ours for an interface."""
    return [manager for manager in MANAGERS.values() if host.exists(manager.files(interface)[0])]


def is_ours(path: str) -> bool:
    return any(fnmatch.fnmatch(path, manager.paths[0].format("*")) for manager in MANAGERS.values())


def _uuid(interface: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, f"accel.fleet rail {interface}")


def choose(host: Host, asked: str) -> LinkManager:
    """The program that manages this host's links. Once the rails have files, it stays theirs while it runs."""
    networkd, network_manager = (_runs(host, unit) for unit in (NETWORKD_UNIT, NETWORK_MANAGER_UNIT))
    netplan = bool(host.which("netplan") and host.glob("/etc/netplan/*.yaml"))
    usable = {
        # netplan starts networkd itself, so in an image that is not enabled.
        "netplan": netplan and (networkd or not (host.live or network_manager)),
        "networkd": networkd,
        "networkmanager": network_manager,
    }
    found = [name for name, holds in usable.items() if holds]
    if asked != "auto" and asked not in found:
        raise FleetError(
            f"accel_rails.manager is {asked}, which does not manage this host's links. "
            f"It has {' and '.join(found) or 'none that we know'}. Start {asked}, or leave the key out."
        )
    if not found:
        raise FleetError(
            "The rails need netplan, systemd-networkd or NetworkManager, and none is running on this host. Start "
            "systemd-networkd, which leaves alone the links that it has no file for. Or address the rails yourself, "
            "and set accel_rails to true."
        )
    ours = [name for name in found if MANAGERS[name].configured(host)]
    # Beside a networkd that has no files, NetworkManager has the links.
    idle = (
        networkd
        and network_manager
        and not host.glob("/etc/systemd/network/*.network") + host.glob("/run/systemd/network/*.network")
    )
    return MANAGERS[asked if asked != "auto" else (ours or (["networkmanager"] if idle else found))[0]]


def _runs(host: Host, unit: str) -> bool:
    if host.live:
        return systemd.active(systemd.show(host, unit))
    return is_enabled(host, unit)
