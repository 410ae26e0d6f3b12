"""The Network Operator's part in the rails: a resource and a network for each, with addresses from the pods' range."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from ipaddress import IPv4Address, IPv4Interface, collapse_addresses
from typing import NamedTuple

from ...module_utils._errors import FleetError
from ...module_utils._resources import Rail, RailNetwork
from .._base.nested import dig
from .._base.phrases import abridged
from .._config.rails_without_ssh import of_declaration
from .._disruption.gate import Disruption
from .._kube import rails as names
from .._kube.address_ranges import address_ranges
from .._kube.nodes import Node
from .._kube.objects import Object, labelled
from .._kube.vendor_names import MELLANOX, NV_IPAM
from .secondary_networks import Network, resource
from .site import Site

_RESIZE = "Change accel_rails.pods, or give larger subnets."


class _Range(NamedTuple):
    first: IPv4Address
    last: IPv4Address
    per_node: int
    gateway: str


class RailNetworks:
    """The rails of the nodes that the operator serves. Hosts bring theirs in their records.

    `blocker` says why pods can't have them, if that is so. Whatever exists for them then goes.
    """

    def __init__(self, site: Site, nodes: Sequence[Node], blocker: str | None = None) -> None:
        self._site, self._blocker = site, blocker
        self._nodes = [node for node in nodes if node.name]
        self._far = [node for node in self._nodes if not site.over_ssh(node)]

    @cached_property
    def _stored(self) -> names.Store:
        return names.Store.read(self._site.cluster)

    @cached_property
    def _declaration(self) -> names.Store:
        """The rails of the nodes without SSH. While accel_rails or its `nics` is unset, they stay as they were."""
        rails = self._site.settings.rails
        if rails is False or (rails and not rails.pods):
            return names.Store()
        if rails is None or not rails.nics or not self._far:
            return self._stored
        return names.Store({}, of_declaration(rails), rails.node_selector)

    @cached_property
    def _asked(self) -> dict[str, RailNetwork]:
        found: dict[str, RailNetwork | None] = {node.name: node.record.get("rails") for node in self._nodes}
        for node in self._far:
            if self._declaration.selector.items() <= node.labels.items():
                found[node.name] = self._declaration.declared
        return {name: network for name, network in found.items() if network and names.served(network)}

    @property
    def by_node(self) -> dict[str, RailNetwork]:
        return {} if self._blocker else self._asked

    @cached_property
    def _attachable(self) -> list[tuple[Rail, RailNetwork]]:
        return [(rail, network) for network in self.by_node.values() for rail in network["rails"] if "pods" in rail]

    @cached_property
    def _for_pods(self) -> dict[str, names.PodRails]:
        return {name: rails for name, network in self.by_node.items() if (rails := names.PodRails.of(network))}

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
        if self._blocker and any("pods" in rail for network in self._asked.values() for rail in network["rails"]):
            found.append(f"pods get no rails, since {self._blocker}. Mend that, or set accel_rails.pods to false")
        if self._unsettled:
            found.append(f"the rails' networks stay as they are while {self._unsettled}")
        return found

    @property
    def are_kept(self) -> bool:
        """Whether the objects that exist stay: a node group may be scaled to zero, or the nodes may disagree."""
        return bool(self._unsettled) or not any(node.name for node in self._site.survey.of())

    def labels(self) -> dict[str, dict[str, str | None]]:
        """Each node's label for the rails.

        Only the nodes with this label get a block of a range, so that other nodes take none.
        """
        nodes = [] if self._unsettled else self._nodes
        return {node.name: {names.LABEL: _label(self.by_node.get(node.name))} for node in nodes}

    def plugin_entries(self, pods: int) -> list[Object]:
        """A resource of the shared device plugin for each interface that is a rail somewhere.

        A node offers no more units than it has addresses, so that the scheduler sends it no pod that would get none.
        """
        units: dict[tuple[str, str | None], int] = {}
        for network in self.by_node.values():
            for rail in network["rails"]:
                key = names.resource_name(rail), rail["interface"]
                most = (network["pods_per_node"] or pods) if "pods" in rail else pods
                units[key] = min(most, units.get(key, most))
        return [
            {"resourceName": name, "rdmaHcaMax": most, "selectors": {"ifNames": [interface]}}
            for (name, interface), most in sorted(units.items())
        ]

    def unannounced(self, node: Node) -> list[str]:
        """The rails' resources that the node's plugin has yet to register. A missing card's it registers with 0."""
        wanted = self._for_pods[node.name].resources if node.name in self._for_pods and not self.are_kept else ()
        return [name for name in wanted if name not in node.offers]

    def resources(self, namespace: str, ipam_options: Object) -> list[Object]:
        if self.are_kept or not self.by_node:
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
        found = [resource(NV_IPAM, "IPPool", name, pools[name], namespace) for name in sorted(pools)]
        found += [networks[name] for name in sorted(networks)]
        store = replace(self._declaration, nodes=self._for_pods).config_map(namespace)
        return [*(labelled(obj, {names.LABEL: "true"}) for obj in found), store]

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

    @cached_property
    def _unsettled(self) -> str | None:
        """Say how the nodes disagree, as they do while a change is still to reach some hosts."""
        if any(later.first <= earlier.last for earlier, later in itertools.pairwise(sorted(self._ranges))):
            return "the nodes' ranges for pods overlap and differ"
        earlier = {name: rails.networks for name, rails in self._stored.nodes.items() if name in self._for_pods}
        left = {networks for name, networks in earlier.items() if self._for_pods[name].networks != networks}
        behind = [
            node.name
            for node in self._nodes
            if node.record.get("state") == "pending"
            and node.name in earlier
            and self._for_pods[node.name].networks in left
        ]
        return f"a change of the rails has yet to reach {abridged(behind, 3, ', ')}" if behind else None

    def refuse_clashes(self, others: Sequence[Network]) -> None:
        """Refuse a subnet that something else in the cluster uses, and a range that is too small."""
        subnets = {IPv4Interface(rail["address"]).network for rail, _network in self._attachable}
        taken = [
            (f"the network {each.name}", each.subnet) for each in others if each.subnet and each.subnet.version == 4
        ]
        taken += list(address_ranges(self._site.cluster)) if subnets else []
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
