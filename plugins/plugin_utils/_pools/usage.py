"""Capacity, use and waiting work of a cluster's pools and teams. It only reads, and needs no inventory."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from .._base.nested import dig
from .._kube import names, queueing
from .._kube.client import LIVE_PODS, Cluster
from .._kube.devices import asked
from .._kube.nodes import quantity
from .._kube.objects import Object, condition
from .queues.usage import read_queues, waiting_work


def read_usage(cluster: Cluster) -> dict[str, Any] | None:
    """The capacity and use of each pool and team. None where the cluster has no pools."""
    classes = cluster.list("scheduling.k8s.io/v1", "PriorityClass", labels=names.OURS)
    if not classes:
        return None
    described = {
        one["metadata"]["name"].removeprefix(names.CLASS_PREFIX): json.loads(
            one["metadata"]["annotations"][names.DESCRIPTION]
        )
        for one in classes
    }
    teams = {one["metadata"]["name"]: one for one in cluster.each("v1", "Namespace", labels=names.TEAM)}
    nodes = {
        node["metadata"]["name"]: (
            node["metadata"]["labels"][names.POOL],
            dig(node, "status", "allocatable", default={}),
        )
        for node in cluster.each("v1", "Node", labels=names.POOL)
    }

    used: Counter[tuple[str, str | None, str]] = Counter()  # by the node's pool, the pod's pool and the resource
    occupied, waiting, outsiders = set(), [], []
    for pod in cluster.each("v1", "Pod", fields=LIVE_PODS):
        namespace, node, gpus = pod["metadata"]["namespace"], pod["spec"].get("nodeName"), asked(pod)
        if {"name": queueing.ADMISSION_GATE} in pod["spec"].get("schedulingGates", ()):
            continue  # Its Workload has the reason.
        if not node and namespace in teams:
            reason = condition(pod, "PodScheduled").get("message") or "not yet seen by the scheduler"
            waiting.append(_entry(pod, _pool_of(pod), "waiting", reason))
        elif gpus and node in nodes:
            occupied.add(node)
            used.update({(nodes[node][0], _pool_of(pod), resource): number for resource, number in gpus.items()})
            if namespace not in teams:
                where = {"namespace": namespace, "name": pod["metadata"]["name"], "node": node}
                outsiders.append({**where, "pool": nodes[node][0], "gpus": sum(gpus.values())})

    pools = []
    for name, pool in described.items():
        owner = pool["nodes"]
        own = {node: offer for node, (label, offer) in nodes.items() if label == owner}
        for resource in pool["resources"] or [None]:
            here = {taker: n for (at, taker, kind), n in used.items() if (at, kind) == (owner, resource)}
            lent = sum(
                n for taker, n in here.items() if taker != owner and dig(described, str(taker), "nodes") == owner
            )
            pools.append(
                {
                    "name": name,
                    "borrows": owner if owner != name else None,
                    "resource": resource,
                    "nodes": len(own),
                    "free_nodes": len(own.keys() - occupied),
                    "capacity": sum(quantity(offer.get(resource, 0)) for offer in own.values()),
                    "used": sum(here.values()) - lent if owner == name else here.get(name, 0),
                    "borrowed": lent if owner == name else 0,
                }
            )
    quotas = cluster.list("v1", "ResourceQuota", labels=names.OURS)
    queued = queueing.queues_exist(cluster)
    queues = list(read_queues(cluster)) if queued else []
    return {
        "pools": pools,
        "teams": [_team(namespace, quotas, queues) for namespace in teams.values()],
        "queues": queues,
        "queue_outage": queueing.outage(cluster) if queued else None,
        "waiting": [
            *(waiting_work(cluster) if queued else ()),
            *waiting,
            *(entry for team in teams for entry in _refused(cluster, team)),
        ],
        "outsiders": outsiders,
    }


def _pool_of(pod: Mapping[str, Any]) -> str | None:
    name = dig(pod, "spec", "priorityClassName", default="")
    return name.removeprefix(names.CLASS_PREFIX) if name.startswith(names.CLASS_PREFIX) else None


def _entry(obj: Object, pool: str | None, state: str, reason: str) -> Object:
    metadata = obj["metadata"]
    # The API server's preamble names a pod that never existed and the policy.
    reason = re.sub(r'^(Error creating: )?pods "[^"]*" is forbidden: (Validating.*? denied request: )?', "", reason)
    return {
        "team": metadata["namespace"],
        "kind": obj["kind"],
        "name": metadata["name"],
        "pool": pool,
        "state": state,
        "reason": reason,
    }


def _team(namespace: Object, quotas: list[Object], queues: list[Object]) -> Object:
    name = namespace["metadata"]["name"]
    rows = [{key: one[key] for key in ("pool", "resource", "used", "limit")} for one in queues if one["team"] == name]
    for quota in quotas:
        if quota["metadata"]["namespace"] == name and quota["metadata"]["name"].startswith(names.CLASS_PREFIX):
            for key, limit in quota["spec"]["hard"].items():
                used = quantity(dig(quota, "status", "used", key, default=0))
                if used or quantity(limit):
                    pool = quota["metadata"]["name"].removeprefix(names.CLASS_PREFIX)
                    rows.append(
                        {
                            "pool": pool,
                            "resource": key.removeprefix("requests."),
                            "used": used,
                            "limit": quantity(limit),
                        }
                    )
    default = dig(namespace, "metadata", "annotations", names.DEFAULT_POOL) or None
    return {"name": name, "default_pool": default, "quotas": rows}


def _refused(cluster: Cluster, team: str) -> Iterator[Object]:
    """Workloads whose pods are refused.

    A workload is accepted even if its pods are not. The refusal is in a condition, or only in an event.
    """

    def entry(workload: Object, reason: str) -> Object:
        return _entry(workload, dig(workload, "spec", "template", "metadata", "labels", names.POOL), "refused", reason)

    for deployment in cluster.each("apps/v1", "Deployment", team):
        if (failure := condition(deployment, "ReplicaFailure")).get("status") == "True":
            yield entry(deployment, failure.get("message", ""))

    events = cluster.list("v1", "Event", team, fields="reason=FailedCreate")
    events.sort(key=lambda event: event.get("lastTimestamp") or "")
    latest = {event["involvedObject"].get("uid"): event.get("message", "") for event in events}
    for api_version, kind in (("batch/v1", "Job"), ("apps/v1", "StatefulSet")) if latest else ():
        for workload in cluster.each(api_version, kind, team):
            if workload["metadata"]["uid"] in latest and _lacks_pods(workload):
                yield entry(workload, latest[workload["metadata"]["uid"]])


def _lacks_pods(workload: Object) -> bool:
    """Whether a workload is still short of pods. An event outlives its cause."""
    spec, status = workload["spec"], workload.get("status") or {}
    if workload["kind"] == "StatefulSet":
        return status.get("replicas", 0) < spec.get("replicas", 1)
    if spec.get("suspend") or any(condition(workload, end).get("status") == "True" for end in ("Complete", "Failed")):
        return False
    remaining = spec.get("completions", spec["parallelism"]) - status.get("succeeded", 0)
    return status.get("active", 0) < min(spec["parallelism"], remaining)
