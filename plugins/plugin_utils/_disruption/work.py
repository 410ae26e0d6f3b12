"""What runs on a cluster's nodes: pods that hold devices, pods on secondary networks, and protected pods."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from .._base.nested import dig
from .._config.policy import Policy
from .._kube.client import LIVE_PODS, Cluster
from .._kube.devices import asked, is_rdma
from .._kube.names import NETWORKS, PREFIX
from .._kube.nodes import quantity
from .._kube.objects import Object
from .._kube.record import read_record

PROTECTED = PREFIX + "protected"
# Any value but a plain no protects: a misspelt yes must not cost a job.
UNPROTECTED = ("false", "no", "0")
# Whole cards and virtual functions have names of the site's choice, under NVIDIA's or Red Hat's prefix.
SRIOV_PREFIXES = ("nvidia.com/", "openshift.io/")


@dataclass
class Work:
    """One look at all pods."""

    # The nodes on which a pod holds an accelerator or an RDMA device.
    in_use: set[str] = field(default_factory=set)
    # The nodes with a pod that asks for each extended resource.
    users: dict[str, set[str]] = field(default_factory=dict)
    # One protected pod of each node that has any.
    protected: dict[str, str] = field(default_factory=dict)
    # The nodes with a pod on each secondary network, by the network's namespace and name.
    attached: dict[tuple[str, str], set[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, cluster: Cluster, protected_selector: str | None) -> Work:
        work, placed = cls(), f"{LIVE_PODS},spec.nodeName!="
        for pod in cluster.each("v1", "Pod", fields=placed):
            node = pod["spec"]["nodeName"]
            for network in _networks(pod):
                work.attached.setdefault(network, set()).add(node)
            if holds_a_device(pod):
                work.in_use.add(node)
            for name in _limits(pod):
                work.users.setdefault(name, set()).add(node)
            if must_leave(pod) and is_protected(pod):
                work.protected[node] = pod_name(pod)
        for pod in cluster.each("v1", "Pod", labels=protected_selector, fields=placed) if protected_selector else ():
            if must_leave(pod):
                work.protected[pod["spec"]["nodeName"]] = pod_name(pod)
        return work


def selector_for(node: Object, policy: Policy) -> str | None:
    """The selector of a Node's protected pods. A run that has forgotten it goes by the Node's record."""
    if policy.is_given("protected_selector"):
        return policy.protected_selector
    return (read_record(node) or {}).get("protected_selector")


def must_leave(pod: Object) -> bool:
    """Whether a drain has to wait for this pod to go."""
    ended = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    static = dig(pod, "metadata", "annotations", "kubernetes.io/config.mirror") is not None
    return not (ended or static or controller_of(pod).get("kind") == "DaemonSet")


def controller_of(pod: Object) -> Object:
    """The reference to the pod's controller, which is empty if it has none."""
    return next((owner for owner in dig(pod, "metadata", "ownerReferences", default=[]) if owner.get("controller")), {})


def is_protected(pod: Object) -> bool:
    """Whether the pod has our label or annotation that protects it from eviction."""
    values = (dig(pod, "metadata", section, PROTECTED, default="false") for section in ("labels", "annotations"))
    return any(value.strip().lower() not in UNPROTECTED for value in values)


def holds_a_device(pod: Object) -> bool:
    """Whether the pod is work with an accelerator or an RDMA device. A DaemonSet's pod is part of the node."""
    if controller_of(pod).get("kind") == "DaemonSet":
        return False
    cards = any(is_rdma(name) or name.startswith(SRIOV_PREFIXES) for name in _limits(pod))
    return bool(asked(pod) or cards or pod["spec"].get("resourceClaims"))


def _limits(pod: Object) -> list[str]:
    """The extended resources that a pod's containers ask for."""
    limits = (dig(each, "resources", "limits", default={}) for each in pod["spec"]["containers"])
    return [name for each in limits for name, count in each.items() if "/" in name and quantity(count)]


def pod_name(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _networks(pod: Object) -> list[tuple[str, str]]:
    """The networks in Multus's annotation: a JSON list, or `[NAMESPACE/]NAME[@INTERFACE]` with commas between."""
    text, home = dig(pod, "metadata", "annotations", NETWORKS, default=""), dig(pod, "metadata", "namespace")
    try:
        return [(item.get("namespace") or home, item["name"]) for item in json.loads(text)]
    except (ValueError, TypeError, KeyError, AttributeError):
        return [
            (space or home, name) for space, name in re.findall(r"(?:^|,)\s*(?:([^/,\s]+)\s*/\s*)?([^@,\s]+)", text)
        ]
