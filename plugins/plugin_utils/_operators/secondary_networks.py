"""Secondary networks: a few lines of variables become the Network Operator's resources."""

from __future__ import annotations

import ipaddress
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
from .._base.inputs import DNS_LABEL
from .._kube.objects import Object, new_object
from .._kube.vendor_names import MELLANOX, NV_IPAM
from .options import Options

SRIOV = "sriovnetwork.openshift.io/v1"
COMMON = ("name", "type", "namespace", "subnet", "gateway", "block_size", "ipam")
KEYS = {
    "macvlan": ("interface", "mode", "mtu"),
    "ipoib": ("interface",),
    "host-device": ("interface", "resource"),
    "sriov": ("interface", "resource", "vfs", "link", "mtu", "vlan"),
}


@dataclass(frozen=True)
class Network:
    name: str
    type: str
    namespace: str
    interface: str | None
    resource: str
    subnet: ipaddress.IPv4Network | ipaddress.IPv6Network | None
    gateway: str | None
    block_size: int
    ipam: Object
    mode: str
    mtu: int | None
    vfs: int
    link: str
    vlan: int | None

    def resources(
        self, namespace: str, sriov: str, vendor: str, selector: dict[str, str], nv_ipam: Object
    ) -> list[Object]:
        """The objects that make up this network.

        `namespace` is the Network Operator's namespace, and `sriov` the SR-IOV operator's. `nv_ipam` are further
        options of that plugin.
        """
        found = []
        if self.subnet:
            pool = {"subnet": str(self.subnet), "perNodeBlockSize": self.block_size, "gateway": self.gateway}
            found.append(resource(NV_IPAM, "IPPool", self.name, pool, namespace))
        ipam = self.ipam or {"type": "nv-ipam", "poolName": self.name, **nv_ipam}
        spec = {"networkNamespace": self.namespace, "ipam": json.dumps(ipam, sort_keys=True)}
        if self.type == "macvlan":
            own = {"master": self.interface, "mode": self.mode, "mtu": self.mtu}
            return [*found, resource(MELLANOX, "MacvlanNetwork", self.name, spec | own)]
        if self.type == "ipoib":
            return [*found, resource(MELLANOX, "IPoIBNetwork", self.name, spec | {"master": self.interface})]
        spec["resourceName"] = self.resource
        if self.type == "host-device":
            return [*found, resource(MELLANOX, "HostDeviceNetwork", self.name, spec)]
        infiniband = self.link == "infiniband"
        policy = {
            "resourceName": self.resource,
            "nodeSelector": selector,
            "nicSelector": {"vendor": vendor, **({"pfNames": [self.interface]} if self.interface else {})},
            "numVfs": self.vfs,
            "deviceType": "netdevice",
            "isRdma": True,
            "linkType": "IB" if infiniband else "ETH",
            "mtu": self.mtu,
        }
        kind, more = (
            ("SriovIBNetwork", {"linkState": "enable"}) if infiniband else ("SriovNetwork", {"vlan": self.vlan})
        )
        found.append(resource(SRIOV, "SriovNetworkNodePolicy", self.name, policy, sriov))
        return [*found, resource(SRIOV, kind, self.name, {**spec, **more}, sriov)]


def resource(api_version: str, kind: str, name: str, spec: Object, namespace: str | None = None) -> Object:
    given = {key: value for key, value in spec.items() if value is not None}
    return new_object(api_version, kind, name, namespace, spec=given)


def parse_networks(entries: Sequence[Any]) -> list[Network]:
    networks: list[Network] = []
    for at, entry in enumerate(entries):
        where = f"network_operator_networks[{at}]"
        if not isinstance(entry, dict):
            raise FleetError(f"{where} must be a map with a name, a type and a subnet.")
        network = _parse(where, Options(f"{where}.", entry))
        for other in networks:
            if other.name == network.name:
                raise FleetError(f"{where} has the name {network.name} too. Give each network its own.")
            if other.subnet and network.subnet and other.subnet.overlaps(network.subnet):
                raise FleetError(f"The subnets of the networks {other.name} and {network.name} overlap.")
        networks.append(network)
    if {"sriov", "host-device"} <= {network.type for network in networks}:
        raise FleetError(
            "network_operator_networks has both sriov and host-device networks, whose two device plugins would "
            "claim the same cards. Use one kind."
        )
    return networks


def _parse(where: str, options: Options) -> Network:
    kind = options.choice("type", KEYS)
    options.only((*COMMON, *KEYS[kind]))
    name = options.text("name", DNS_LABEL, "a name of lower-case letters, digits and hyphens")
    interface = options.text("interface", r"[\w.-]{1,15}", "the name of a network interface")
    ipam, text = options.mapping("ipam"), options.text("subnet")
    if not name or (kind in ("macvlan", "ipoib") and not interface):
        raise FleetError(f"{where} needs {'an interface' if name else 'a name'}.")
    if bool(ipam) == bool(text):
        raise FleetError(f"{where} needs either a subnet, for nv-ipam, or an ipam of its own.")
    gateway, block_size = options.text("gateway"), options.number("block_size", 2) or 16
    try:
        subnet = ipaddress.ip_network(text) if text else None
        if subnet and gateway and ipaddress.ip_address(gateway) not in subnet:
            raise ValueError(f"the gateway {gateway} is outside {subnet}")
        if subnet and subnet.num_addresses - 2 < block_size:
            raise ValueError(f"{subnet} has no room for one node's block_size of {block_size} addresses")
    except ValueError as error:
        raise FleetError(f"{where} has a wrong subnet or gateway: {error}.") from None
    return Network(
        name=name,
        type=kind,
        namespace=options.text("namespace", DNS_LABEL, "the name of a namespace") or "default",
        interface=interface,
        resource=options.text("resource", r"\w+", "a name of letters, digits and underscores")
        or name.replace("-", "_"),
        subnet=subnet,
        gateway=gateway,
        block_size=block_size,
        ipam=ipam,
        mode=options.choice("mode", ("bridge", "private", "vepa", "passthru"), "bridge"),
        mtu=options.number("mtu", 68, 65535),
        vfs=options.number("vfs", 1, 127) or 8,
        link=options.choice("link", ("ethernet", "infiniband"), "ethernet"),
        vlan=options.number("vlan", 0, 4094),
    )
