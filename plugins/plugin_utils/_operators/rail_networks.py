"""The Network Operator's part in the rails: a resource and a network for each, with addresses from the pods' range."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from ipaddress import IPv4Address, IPv4Interface, collapse_addresses
from typing import NamedTuple

from ...module_utils._errors import FleetError
from ...module_utils._resources import Rail, RailNetwork
from .._base.nested import dig
from .._base.waiting import abridged
from .._config.nccl import nccl_settings
from .._config.rail_plan import lanes, pod_range
from .._config.rails import Rails
from .._disruption.gate import Disruption
from .._kube import rails as names
from .._kube.address_ranges import address_ranges
from .._kube.nodes import Node
from .._kube.objects import Object, labelled
from .._kube.vendor_names import MELLANOX
from .secondary_networks import Network, resource
from .site import Site

_RESIZE = "Change accel_rails.pods, or give larger subnets."


class _Range(NamedTuple):
    first: IPv4Address
    last: IPv4Address
    per_node: int
    gateway: str


class RailNetworks:
    """The rails of the nodes that the operator serves. Hosts bring theirs in their records."""

    def __init__(self, site: Site, nodes: Sequence[Node]) -> None:
        self._site = site
        self._nodes = [node for node in nodes if node.name]
        self._far = [node for node in self._nodes if not site.over_ssh(node)]

    @cached_property
    def _declared(self) -> RailNetwork | None:
        """The rails of the nodes without SSH. While accel_rails is unset, they stay as they were."""
        rails = self._site.settings.rails
        if rails is None:
            return names.stored(self._site.cluster)
        return _of_declaration(rails) if rails and rails.nics and rails.pods and self._far else None

    @cached_property
    def by_node(self) -> dict[str, RailNetwork]:
        far = {node.name for node in self._far}
        found: dict[str, RailNetwork | None] = {
            node.name: self._declared if node.name in far else node.record.get("rails") for node in self._nodes
        }
        return {name: network for name, network in found.items() if network and names.served(network)}

    @cached_property
    def _attachable(self) -> list[tuple[Rail, RailNetwork]]:
        return [(rail, network) for network in self.by_node.values() for rail in network["rails"] if "pods" in rail]

    @property
    def types(self) -> set[str]:
        """The types of their networks."""
        return {"ipoib" if rail["link_layer"] == "infiniband" else "macvlan" for rail, _network in self._attachable}

    def undone(self) -> list[str]:
        """What accel_rails asks for and can't have."""
        rails, found = self._site.settings.rails, []
        if rails and rails.pods and not rails.nics and self._far:
            nodes = abridged([node.name for node in self._far], 3, ", ")
            found.append(f"the rails of {nodes} can't be found without SSH: name their interfaces in accel_rails.nics")
        if self._unsettled:
            found.append("the rails' networks stay as they are while the nodes' ranges for pods overlap and differ")
        return found

    @property
    def are_kept(self) -> bool:
        """Whether the objects that exist stay: a node group may be scaled to zero, or the nodes may disagree."""
        return self._unsettled or not any(node.name for node in self._site.survey.of())

    def objects(self) -> list[Object]:
        return [names.store(self._declared)] if self._declared else []

    def labels(self) -> dict[str, dict[str, str | None]]:
        """Only the nodes with this label get a block of a range, so that other nodes take none."""
        nodes = [] if self._unsettled else self._nodes
        return {node.name: {names.LABEL: _label(self.by_node.get(node.name))} for node in nodes}

    def plugin_entries(self, pods: int) -> list[Object]:
        """A resource of the shared device plugin for each interface that is a rail somewhere."""
        rails = {names.resource_name(rail): rail for network in self.by_node.values() for rail in network["rails"]}
        return [
            {"resourceName": name, "rdmaHcaMax": pods, "selectors": {"ifNames": [rails[name]["interface"]]}}
            for name in sorted(rails)
        ]

    def offered_by(self, node: Node) -> list[str]:
        return [f"rdma/{names.resource_name(rail)}" for rail in dig(self.by_node, node.name, "rails", default=[])]

    def resources(self, namespace: str, ipam_options: Object) -> list[Object]:
        if self._unsettled:
            return []
        pools, networks = self._pools(), {}
        for rail, network in sorted(self._attachable, key=lambda pair: -(pair[1]["mtu"] or 0)):
            ipam = json.dumps({"type": "nv-ipam", "poolName": names.range_name(rail), **ipam_options}, sort_keys=True)
            spec = {"networkNamespace": names.NAMESPACE, "master": rail["interface"], "ipam": ipam}
            # While hosts differ, the smallest MTU comes last and wins: a macvlan can't have more than its master.
            kind, more = (
                ("IPoIBNetwork", {})
                if rail["link_layer"] == "infiniband"
                else ("MacvlanNetwork", {"mode": "bridge", "mtu": network["mtu"]})
            )
            networks[names.network_name(rail)] = resource(MELLANOX, kind, names.network_name(rail), spec | more)
        found = [
            resource("nv-ipam.nvidia.com/v1alpha1", "IPPool", name, pools[name], namespace) for name in sorted(pools)
        ]
        return [
            labelled(obj, {names.LABEL: "true"}) for obj in [*found, *(networks[name] for name in sorted(networks))]
        ]

    def _pools(self) -> dict[str, Object]:
        routed = {IPv4Interface(rail["address"]).network for rail, _network in self._attachable if rail["gateway"]}
        far_subnets = list(collapse_addresses(routed))
        pools: dict[str, Object] = {}
        members: dict[str, set[str | None]] = {}
        for rail, network in self._attachable:
            subnet, (first, last) = IPv4Interface(rail["address"]).network, map(IPv4Address, rail["pods"])
            outside = [(subnet[0], first - 1), (last + 1, subnet[-1])]
            routes = [{"dst": str(each)} for each in far_subnets if rail["gateway"] and each != subnet]
            members.setdefault(names.range_name(rail), set()).add(_label(network))
            pools[names.range_name(rail)] = {
                "subnet": str(subnet),
                "perNodeBlockSize": network["pods_per_node"],
                "exclusions": [{"startIP": str(start), "endIP": str(end)} for start, end in outside],
                "gateway": rail["gateway"],
                "routes": routes or None,
            }
        for name, spec in pools.items():
            term = {"key": names.LABEL, "operator": "In", "values": sorted(map(str, members[name]))}
            spec["nodeSelector"] = {"nodeSelectorTerms": [{"matchExpressions": [term]}]}
        return pools

    @cached_property
    def _ranges(self) -> Counter[_Range]:
        """How many nodes share each range."""
        return Counter(
            _Range(
                IPv4Address(rail["pods"][0]),
                IPv4Address(rail["pods"][1]),
                network["pods_per_node"] or 1,
                rail["gateway"] or "",
            )
            for rail, network in self._attachable
        )

    @property
    def _unsettled(self) -> bool:
        """Whether the nodes disagree on the pods' ranges, as they do while a change is still to reach some hosts."""
        return any(later.first <= earlier.last for earlier, later in itertools.pairwise(sorted(self._ranges)))

    def refuse_clashes(self, others: Sequence[Network]) -> None:
        """Refuse overlaps and full ranges. Hosts were checked against the cluster's ranges before they were set up."""
        subnets = {IPv4Interface(rail["address"]).network for rail, _network in self._attachable}
        taken = [
            (f"the network {each.name}", each.subnet) for each in others if each.subnet and each.subnet.version == 4
        ]
        taken += list(address_ranges(self._site.cluster)) if subnets and self._declared else []
        for what, other in taken:
            if subnet := next((subnet for subnet in subnets if subnet.overlaps(other)), None):
                raise FleetError(f"The rails' subnet {subnet} overlaps {what}, {other}. Give one of them another.")
        for (first, last, block, _gateway), count in self._ranges.items():
            if (room := (int(last) - int(first) + 1) // block) < count:
                raise FleetError(
                    f"The pods' range {first} to {last} has room for {room} of {count} nodes, at {block} addresses "
                    f"each. {_RESIZE}"
                )


def is_for_rails(obj: Object) -> bool:
    return names.LABEL in dig(obj, "metadata", "labels", default={})


def range_disruptions(site: Site, by: str, before: Object | None, after: Object | None) -> list[Disruption]:
    """nv-ipam deals the nodes' blocks anew when a range changes, and could then give out a running pod's address."""
    if not (before and after and before["kind"] == "IPPool" and is_for_rails(before)):
        return []
    if all(dig(before, "spec", key) == dig(after, "spec", key) for key in ("subnet", "exclusions", "perNodeBlockSize")):
        return []
    name = before["metadata"]["name"]
    users = {
        node for (_space, each), on in site.gate.work.attached.items() if each.startswith(f"{name}-") for node in on
    }
    return [Disruption(f"the range {name}", (), by, used_on=users)]


def _label(network: RailNetwork | None) -> str | None:
    return next((rail["pods"][0] for rail in network["rails"] if "pods" in rail), None) if network else None


def _of_declaration(declared: Rails) -> RailNetwork:
    """The rails of a node of which we know only the declaration. udev's names for IPoIB all begin with ib."""
    if other := next((name for name in declared.nics if ":" in name or name.startswith("mlx5_")), None):
        raise FleetError(f"accel_rails.nics has {other}, and nodes without SSH need the names of their interfaces.")
    rails: list[Rail] = [
        {
            "vendor": "mellanox",
            "interface": name,
            "device": None,
            "link_layer": "infiniband" if name.startswith("ib") else "ethernet",
        }
        for name in declared.nics
    ]
    for rail, lane in zip(rails, lanes(declared, len(rails)) if declared.subnets else (), strict=False):
        pods = pod_range(declared, lane)
        if pods is None:
            raise FleetError(f"The pods' range in {lane.subnet} has no room for one node. {_RESIZE}")
        rail.update(
            {
                "address": str(lane.subnet),
                "gateway": str(lane.gateway) if lane.gateway else None,
                "pods": [str(each) for each in pods],
            }
        )
    # Nobody has set the MTU on these nodes, so each network takes its master's.
    per_node = declared.pods.per_node if declared.pods else None
    return {"rails": rails, "mtu": None, "nccl": nccl_settings(declared, rails, "eth0"), "pods_per_node": per_node}
