"""A node's rails as its pods get them: the names of their resources and networks, and NCCL's settings.

A host's rails are in its Node's record. What the Network Operator has been given of them is in one ConfigMap, which
is written with the networks or withheld with them. Pools go by that, so that pods ask only for what exists.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._errors import FleetError, newer_format
from ...module_utils._resources import Rail, RailNetwork
from .._base.nested import dig
from .._config.nccl import SOCKET
from .client import Cluster
from .names import PREFIX
from .objects import Object, labelled, new_object
from .vendor_names import NIC_POLICY

# On the objects that are made for rails. On a Node, it names the ranges of which the node needs a block.
LABEL = PREFIX + "rails"
RESOURCE_PREFIX = "accel_rail_"
# Multus lets every namespace use this one's networks, even where it isolates the others'.
NAMESPACE = "default"
FORMAT = 1
_STORE = "accel-fleet-rails"
# The field manager with which the operators' stage labels the Network Operator's namespace.
_NAMESPACE_MANAGER = "accel-fleet-network_operator"


@dataclass(frozen=True)
class PodRails:
    """What a pod needs to use all of a node's rails. Cards that the operator does not serve have only `nccl`."""

    resources: tuple[str, ...]
    networks: tuple[str, ...]
    nccl: Mapping[str, str]
    awaited: bool = False  # The operator could serve them, and does not yet.

    @classmethod
    def of(cls, network: RailNetwork | None) -> PodRails | None:
        if not network:
            return None
        rails = served(network)
        # A pod's own interface has this name under every CNI plugin.
        nccl = {key: "=eth0" if key == SOCKET else value for key, value in network["nccl"].items()}
        return cls(
            tuple(f"rdma/{resource_name(rail)}" for rail in rails),
            tuple(f"{NAMESPACE}/{network_name(rail)}" for rail in rails if "pods" in rail),
            nccl,
        )


def served(network: RailNetwork) -> list[Rail]:
    """The rails, if the Network Operator's plugins can serve them. They pick Mellanox cards by their interfaces."""
    rails = network["rails"]
    return rails if all(rail["vendor"] == "mellanox" and rail["interface"] for rail in rails) else []


def is_rail(resource: str) -> bool:
    return resource.removeprefix("rdma/").startswith(RESOURCE_PREFIX)


def resource_name(rail: Rail) -> str:
    return RESOURCE_PREFIX + re.sub(r"\W", "_", str(rail["interface"]))


def range_name(rail: Rail) -> str:
    return f"rail-{rail['pods'][0].replace('.', '-')}"


def network_name(rail: Rail) -> str:
    """Machines that name a rail's interface differently need a network each, and share the range."""
    return f"{range_name(rail)}-{re.sub(r'[^a-z0-9]', '-', str(rail['interface']).lower())}"


def for_record(network: RailNetwork | None) -> RailNetwork | None:
    """What the cluster needs to know of a host's rails, or None if pods are not to have them."""
    if not network or not network["pods_per_node"]:
        return None
    keys = ("vendor", "interface", "link_layer", "address", "gateway", "pods")
    rails: list[Any] = [{key: value for key, value in rail.items() if key in keys} for rail in network["rails"]]
    return {"rails": rails, "mtu": network["mtu"], "nccl": network["nccl"], "pods_per_node": network["pods_per_node"]}


@dataclass(frozen=True)
class Store:
    """The rails that are in force, by node. `declared` are those of the nodes without SSH that `selector` picks."""

    nodes: Mapping[str, PodRails] = field(default_factory=dict)
    declared: RailNetwork | None = None
    selector: Mapping[str, str] = field(default_factory=dict)

    def config_map(self, namespace: str) -> Object:
        kinds: dict[str, list[str]] = {}
        for name in sorted(self.nodes):
            kinds.setdefault(
                json.dumps(
                    {key: getattr(self.nodes[name], key) for key in ("resources", "networks", "nccl")}, sort_keys=True
                ),
                [],
            ).append(name)
        listed = [{**json.loads(rails), "nodes": names} for rails, names in kinds.items()]
        text = json.dumps(
            {"format": FORMAT, "kinds": listed, "declared": self.declared, "selector": self.selector}, sort_keys=True
        )
        return labelled(new_object("v1", "ConfigMap", _STORE, namespace, data={"rails": text}), {LABEL: "true"})

    @classmethod
    def read(cls, cluster: Cluster) -> Store:
        found = cluster.each("v1", "ConfigMap", labels=LABEL) if cluster.serves(*NIC_POLICY[:2]) else ()
        # Anyone may make a ConfigMap in a namespace of their own, and must not decide what all pods get.
        ours = (
            each
            for each in found
            if each["metadata"]["name"] == _STORE and _is_operators(cluster, each["metadata"]["namespace"])
        )
        config = next(ours, None)
        if config is None:
            return cls()
        where = f"The ConfigMap {config['metadata']['namespace']}/{_STORE}"
        try:
            fields = json.loads(config["data"]["rails"])
            if fields["format"] > FORMAT:
                raise newer_format(where)
            nodes = {
                name: PodRails(tuple(kind["resources"]), tuple(kind["networks"]), kind["nccl"])
                for kind in fields["kinds"]
                for name in kind["nodes"]
            }
            return cls(nodes, fields["declared"], fields["selector"])
        except (ValueError, TypeError, KeyError):
            raise FleetError(
                f"{where} is damaged. Remove it, then run the operators playbook to write it again."
            ) from None


def _is_operators(cluster: Cluster, namespace: str) -> bool:
    managers = dig(cluster.get("v1", "Namespace", namespace), "metadata", "managedFields", default=[])
    return any(each.get("manager") == _NAMESPACE_MANAGER for each in managers)
