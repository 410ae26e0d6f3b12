"""The waiting pods that more GPUs would help, and on which nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache

from .._base.nested import dig
from .._kube import names
from .._kube.client import Cluster
from .._kube.devices import asked
from .._kube.nodes import quantity
from .._kube.objects import Object, condition
from .._kube.selectors import holds
from .planner import Demand

GPU = "nvidia.com/gpu"
_REQUIRED = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def demands(cluster: Cluster, nodes: Mapping[str, Object], running: Mapping[str, Sequence[Object]]) -> Iterator[Demand]:
    """The pods that wait for GPUs, by priority and then by age.

    Only pods of a pool count, since a quota has admitted them.
    """

    @cache
    def within_quota(namespace: str, name: str) -> bool:
        """Whether the pool is still within its GPU quota, which may have been lowered since it admitted the pod."""
        quota = cluster.get("v1", "ResourceQuota", name, namespace)
        used, limit = (dig(quota, *at, f"requests.{GPU}", default=0) for at in (("status", "used"), ("spec", "hard")))
        return quota is not None and quantity(used) <= quantity(limit)

    waiting = list(filter(_waits, cluster.each("v1", "Pod", fields="status.phase=Pending,spec.nodeName=")))
    waiting.sort(key=lambda pod: (-pod["spec"].get("priority", 0), pod["metadata"]["creationTimestamp"]))
    for pod in waiting:
        suitable = tuple(name for name, node in nodes.items() if suits(pod, node, running[name]))
        if suitable and within_quota(pod["metadata"]["namespace"], pod["spec"]["priorityClassName"]):
            yield Demand("{namespace}/{name}".format(**pod["metadata"]), asked(pod)[GPU], suitable)


def suits(pod: Object, node: Object, running: Sequence[Object]) -> bool:
    """Whether the pod could run on the node, GPUs aside. Rules about other pods, and volumes, are not weighed."""
    spec, labels = pod["spec"], node["metadata"]["labels"]
    terms = dig(spec, *_REQUIRED)
    taints = [one for one in dig(node, "spec", "taints", default=[]) if one["effect"] != "PreferNoSchedule"]
    offered = dig(node, "status", "allocatable", default={})
    wanted = {name for one in spec["containers"] for name in dig(one, "resources", "requests", default={})} - {GPU}
    return (
        (spec.get("nodeSelector") or {}).items() <= labels.items()
        and (not terms or any(_meets(term, node) for term in terms))
        and all(taint["key"] == names.MOVING or _tolerates(spec, taint) for taint in taints)
        and all(_requested([pod, *running], name) <= _amount(offered.get(name, 0)) for name in wanted)
    )


def _waits(pod: Object) -> bool:
    """Whether a pod of a pool asks for GPUs and cannot be scheduled.

    A pod with a nominated node has preempted others, and only waits for them to go.
    """
    return (
        GPU in asked(pod)
        and pod["spec"].get("priorityClassName", "").startswith(names.CLASS_PREFIX)
        and condition(pod, "PodScheduled").get("reason") == "Unschedulable"
        and not dig(pod, "status", "nominatedNodeName")
        and "deletionTimestamp" not in pod["metadata"]
    )


def _meets(term: Object, node: Object) -> bool:
    metadata = node["metadata"]
    sources = {"matchExpressions": metadata["labels"], "matchFields": {"metadata.name": metadata["name"]}}
    rules = [(rule, known.get(rule["key"])) for kind, known in sources.items() for rule in term.get(kind) or []]
    return bool(rules) and all(holds(rule["operator"], value, rule.get("values") or []) for rule, value in rules)


def _tolerates(spec: Object, taint: Object) -> bool:
    return any(
        one.get("key") in (None, taint["key"])
        and one.get("effect") in (None, taint["effect"])
        and (one.get("operator") == "Exists" or one.get("value") == taint.get("value"))
        for one in spec.get("tolerations") or []
    )


def _requested(pods: Sequence[Object], resource: str) -> Decimal:
    containers = (container for pod in pods for container in pod["spec"]["containers"])
    return sum((_amount(dig(one, "resources", "requests", resource, default=0)) for one in containers), Decimal())


def _amount(text: object) -> Decimal:
    from kubernetes.utils import parse_quantity

    return parse_quantity(text)
