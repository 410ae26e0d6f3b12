"""What the queues hold, and why work waits in them. It only reads."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.nested import dig
from ..._kube import names, queueing
from ..._kube.client import Cluster
from ..._kube.nodes import quantity
from ..._kube.objects import Object, condition


def read_queues(cluster: Cluster) -> Iterator[Object]:
    """A row for each resource that a queue grants or uses."""
    for queue in cluster.each(queueing.API, "ClusterQueue", labels=names.OURS):
        team, pool = queue["metadata"]["name"].split(".")
        reserved = [
            one for flavor in dig(queue, "status", "flavorsReservation", default=[]) for one in flavor["resources"]
        ]
        active = condition(queue, "Active")
        for grant in queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"]:
            limit = quantity(grant["nominalQuota"]) + quantity(grant.get("borrowingLimit", 0))
            used = sum(quantity(one.get("total", 0)) for one in reserved if one["name"] == grant["name"])
            if limit or used:
                yield {
                    "team": team,
                    "pool": pool,
                    "resource": grant["name"],
                    "used": used,
                    "limit": limit,
                    "admitted": dig(queue, "status", "admittedWorkloads", default=0),
                    "waiting": dig(queue, "status", "pendingWorkloads", default=0),
                    "state": "active" if active.get("status") == "True" else active.get("message", "not seen by Kueue"),
                }


def waiting_work(cluster: Cluster) -> Iterator[Object]:
    """Each job or plain pod that is not admitted, the oldest first."""
    workloads = (
        one
        for one in cluster.each(queueing.API, "Workload")
        if all(condition(one, kind).get("status") != "True" for kind in ("Admitted", "Finished"))
    )
    for workload in sorted(workloads, key=lambda one: one["metadata"]["creationTimestamp"]):
        owner = next(iter(dig(workload, "metadata", "ownerReferences", default=[])), None)
        evicted = condition(workload, "Evicted")
        reasons = [
            evicted.get("message") if evicted.get("status") == "True" else None,
            condition(workload, "QuotaReserved").get("message") or "not yet seen by Kueue",
        ]
        yield {
            "team": workload["metadata"]["namespace"],
            "kind": owner["kind"] if owner else "Workload",
            "name": (owner or workload["metadata"])["name"],
            "pool": workload["spec"].get("queueName"),
            "state": "queued",
            "reason": ". ".join(dict.fromkeys(filter(None, reasons))),
        }
