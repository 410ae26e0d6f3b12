"""Who owns a host's components according to its Node, for when the host itself shows no sign."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._errors import FleetError
from ...module_utils._facts.shapes import Facts
from .._base.nested import dig
from .._base.task import Task
from .._config.policy import Policy
from .._disruption.handover import operator_pods
from .._kube.client import Cluster
from .._kube.connection import suppress_forbidden
from .._kube.record import read_owners
from .._kube.suppliers import Suppliers
from .entries import RolloutLedger
from .matching import match
from .survey import survey


def recorded_owners(task: Task, facts: Facts) -> dict[str, str]:
    """Each component's owner, from the Node's record and the operators' pods. Empty for a host in no cluster."""
    target = Cluster.target_of(task)
    if target is None or not facts["kubelet"]["present"]:
        return {}
    host = task.host
    # Later steps of a rollout keep to the Node of its plan: around a reboot the boot ids disagree.
    entry = RolloutLedger().entry(host)
    if entry and entry.record:
        # An operator's traces are under /run, and our reboot wipes them.
        return _decided(entry.record["owners"])
    node = entry.node if entry else None
    if node is None:
        nodes = survey(task, target)
        name = Policy(task.variable).node_name
        try:
            node = match(nodes, facts, host, name)
        except FleetError:
            return {}
    recorded = _decided(read_owners(node))
    if "driver" in recorded:
        return recorded
    # A pod that has yet to succeed has left no trace on the host.
    return {**dict.fromkeys(_supplied(Cluster.named(task), node["metadata"]["name"], facts), "operator"), **recorded}


def _supplied(cluster: Cluster, name: str, facts: Facts) -> set[str]:
    """The components that an operator puts on the Node."""
    found = set(operator_pods(cluster, name))
    labels = dig(cluster.get("v1", "Node", name), "metadata", "labels", default={})
    # A kubeconfig that only drains may lack the right to read the operators' resources.
    with suppress_forbidden():
        for vendor in {device["vendor"] for device in facts["accelerators"]}:
            found |= Suppliers(cluster).of(vendor, labels)
    return found


def _decided(owners: Mapping[str, str]) -> dict[str, str]:
    return {name: owner for name, owner in owners.items() if name != "tuning" and owner != "none"}
