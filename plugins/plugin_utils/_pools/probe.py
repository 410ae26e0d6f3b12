"""See by server-side dry runs that the policies and quotas are in force, which takes the cluster a few seconds."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from .._base.nested import dig, merged
from .._kube import names
from .._kube.client import ApiError, Cluster
from .._kube.objects import Object
from .._pool_spec.spec import Team
from . import validation
from .layout import Layout, Placed

CONTAINER = {"name": "probe", "image": "accel.invalid/probe"}
NOT_YET = ("status unknown for quota", "service account", "no PriorityClass", f"'{validation.NAME}'", "not yet ready")


def revision_of(*inputs: Any) -> str:
    """A short name for the policies that are made from these inputs.

    A probe carries it as "mutate <revision>", the mutating policy of that revision leaves the revision alone, and the
    validating policy refuses any other. So a probe passes only once both are the new ones.
    """
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]


def blockers(cluster: Cluster, teams: Iterable[Team], layout: Layout, mutating: bool, revision: str) -> list[str]:
    dry = cluster.dry_run
    mark = {"metadata": {"annotations": {names.PROBE: f"mutate {revision}" if mutating else revision}}}
    found = []
    for team in teams:
        if not isinstance(admit(dry, team, {"spec": {"nodeName": "probe", "containers": [CONTAINER]}}), str):
            found.append(f"a pod of team {team.name} can still bypass the pools")
        for pool in (layout.pools[name] for name in team.quotas if layout.pools[name].resources):
            answer = admit(dry, team, merged(gpu_pod(pool, mutating), mark))
            # Any other refusal comes after ours, such as a full quota, or from a policy of the cluster's own.
            if isinstance(answer, str) and any(sign in answer for sign in NOT_YET):
                found.append(f"a pod of team {team.name} in pool {pool.name} is refused: {answer}")
            elif not isinstance(answer, str) and dig(answer, "spec", "nodeSelector", names.POOL) != pool.owner.name:
                found.append(f"a pod of team {team.name} is not yet sent to pool {pool.name}")
        if found:
            break
    return found


def gpu_pod(pool: Placed, mutating: bool) -> Object:
    pod = {"spec": {"containers": [{"resources": {"limits": {names.ANY_GPU: 1}}}]}} if mutating else pool.pod()
    containers = [{**CONTAINER, **pod["spec"]["containers"][0]}]
    return merged(pod, {"metadata": {"labels": {names.POOL: pool.name}}, "spec": {"containers": containers}})


def admit(dry: Cluster, team: Team, obj: Object) -> Object | str:
    """The pod, or the object of another kind, as it would be stored, or the refusal."""
    metadata = {"generateName": "accel-probe-", "namespace": team.name}
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"terminationGracePeriodSeconds": 0}}
    try:
        return dry.create(merged(obj if "kind" in obj else merged(obj, pod), {"metadata": metadata}))
    except ApiError as error:
        if error.status not in (400, 403, 422):
            raise
        return str(error.body.get("message"))
