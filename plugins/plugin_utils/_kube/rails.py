"""A node's rails as its pods get them: the names of their resources and networks, and NCCL's settings.

A host's rails are in its Node's record. Those of nodes without SSH are in one ConfigMap beside the Network Operator.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._errors import FleetError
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


@dataclass(frozen=True)
class PodRails:
    """What a pod needs to use all of a node's rails. Cards that the operator does not serve have only `nccl`."""

    resources: tuple[str, ...]
    networks: tuple[str, ...]
    nccl: Mapping[str, str]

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


def store(network: RailNetwork) -> Object:
    """The ConfigMap for the rails of nodes without SSH."""
    data = {"rails": json.dumps({"format": FORMAT, **network}, sort_keys=True)}
    return labelled(new_object("v1", "ConfigMap", _STORE, data=data), {LABEL: "true"})


def stored(cluster: Cluster) -> RailNetwork | None:
    found = cluster.each("v1", "ConfigMap", labels=LABEL) if cluster.serves(*NIC_POLICY[:2]) else ()
    config = next((each for each in found if each["metadata"]["name"] == _STORE), None)
    if config is None:
        return None
    where = f"The ConfigMap {dig(config, 'metadata', 'namespace')}/{_STORE}"
    try:
        fields = json.loads(config["data"]["rails"])
        newer = fields.pop("format") > FORMAT
    except (ValueError, TypeError, KeyError, AttributeError):
        raise FleetError(f"{where} is damaged. Remove it, then run the operators playbook to write it again.") from None
    if newer:
        raise FleetError(f"{where} was written by a newer release of accel.fleet. Upgrade the collection.")
    network: RailNetwork = fields
    return network
