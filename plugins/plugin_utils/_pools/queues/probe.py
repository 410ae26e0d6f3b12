"""See that the queues and their policies are in force, or out of it, which takes the cluster a few seconds."""

from __future__ import annotations

from collections.abc import Iterable

from ..._base.nested import dig, merged
from ..._kube import names, queueing
from ..._kube.client import Cluster
from ..._kube.objects import Object, condition, describe
from ..._pool_spec.spec import Team
from ..layout import Layout
from ..probe import admit, gpu_pod
from .mutation import NAME


def inactive(cluster: Cluster, wanted: Iterable[Object]) -> list[str]:
    names_wanted = {obj["metadata"]["name"] for obj in wanted if obj["kind"] == "ClusterQueue"}
    queues = (one for one in cluster.each(queueing.API, "ClusterQueue") if one["metadata"]["name"] in names_wanted)
    return [
        f"{describe(queue)}: {active.get('message', 'not yet seen by Kueue')}"
        for queue in queues
        # An administrator may hold a queue.
        if (active := condition(queue, "Active")).get("status") != "True" and active.get("reason") != "Stopped"
    ]


def blockers(cluster: Cluster, teams: Iterable[Team], layout: Layout, queued: bool, enforced: bool) -> list[str]:
    dry, found = cluster.dry_run, []
    for team in teams:
        for pool in (layout.pools[name] for name in team.quotas if layout.pools[name].resources):
            pod = gpu_pod(pool, mutating=True)
            for kind, obj in (("pod", pod), ("Job", _job(pod))):
                answer = admit(dry, team, obj)
                if isinstance(answer, str):
                    if NAME in answer:
                        found.append(f"a {kind} of team {team.name} in pool {pool.name} is refused: {answer}")
                elif (dig(answer, "metadata", "labels", queueing.QUEUE) == pool.name) != queued:
                    found.append(f"a {kind} of team {team.name} is {'not yet' if queued else 'still'} queued")
            stray = admit(dry, team, _job(merged(pod, {"metadata": {"labels": {names.POOL: "accel.probe"}}})))
            if enforced and not isinstance(stray, str):
                found.append(f"team {team.name} can still bypass the queues")
            elif not enforced and isinstance(stray, str) and NAME in stray:
                found.append("the queues' rules are still in force")
        if found:
            break
    return found


def _job(pod: Object) -> Object:
    template = merged(pod, {"spec": {"restartPolicy": "Never"}})
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template}}
