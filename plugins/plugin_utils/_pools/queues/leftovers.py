"""The policy that lets work go on which was admitted by queues that no longer exist.

Kueue writes its gate into a running Job's template, which cannot be edited. Each replacement pod would wait for ever.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from ....module_utils._errors import FleetError
from ..._base.nested import dig
from ..._kube import names, queueing
from ..._kube.client import Change, Cluster
from ..._kube.objects import Object
from ..._kube.surroundings import ADMISSION, MUTATING_POLICY
from .. import cel
from ..cel import add, literal
from .templates import marks, overlaid

NAME = "accel-fleet-queues-leftovers"
# The policy's annotation: the owner of each former Workload, by the Workload's name.
OWNERS = names.PREFIX + "owners"
FORMAT = 1


def owner_of(workload: Object) -> Object | None:
    """The job that a Workload stands for. None for plain pods."""
    owner = next(iter(dig(workload, "metadata", "ownerReferences", default=[])), None)
    if not owner or owner["kind"] == "Pod":
        return None
    metadata = {"name": owner["name"], "namespace": workload["metadata"]["namespace"], "uid": owner["uid"]}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "metadata": metadata}


def keep(cluster: Cluster, version: str, workloads: Iterable[Object] = ()) -> list[Change | None]:
    """Cover these Workloads' jobs too, forget those that are gone, and delete the policy with the last of them."""
    live = cluster.get(f"{ADMISSION}/{version}", MUTATING_POLICY, NAME)
    stored = json.loads(dig(live, "metadata", "annotations", OWNERS, default="{}"))
    if stored.get("format", FORMAT) > FORMAT:
        raise FleetError(f"The {MUTATING_POLICY} {NAME} is of a newer release of accel.fleet. Upgrade the collection.")
    owners = {
        name: owner
        for name, owner in stored.get("owners", {}).items()
        if dig(cluster.live(owner), "metadata", "uid") == owner["metadata"]["uid"]
    }
    owners |= {one["metadata"]["name"]: owner for one in workloads if (owner := owner_of(one))}
    objects = _policy(version, owners)
    if owners:
        return [cluster.apply(obj) for obj in objects]
    return [cluster.discard(obj) for obj in reversed(objects)] if live else []


def _policy(version: str, owners: dict[str, Object]) -> list[Object]:
    workload = f"{marks('object', 'annotations')}[?{literal(queueing.WORKLOAD)}].orValue('')"
    gates = f"object.spec.?schedulingGates.orValue([]).filter(g, g.name != {literal(queueing.TOPOLOGY_GATE)})"
    patches = [
        add("/spec/schedulingGates", f"{gates}.map(g, {{'name': string(g.name)}})"),
        *(
            add(f"/metadata/{part}", overlaid(marks("object", part), "{}", literal(queueing.OF_ADMISSION)))
            for part in ("labels", "annotations")
        ),
    ]
    spec = cel.steps([(f"{workload} in {json.dumps(sorted(owners))}", patches)])
    # It outlives the pools, so it goes by the pod's label and not by its namespace's.
    spec["matchConstraints"] = {
        "objectSelector": {"matchExpressions": [{"key": queueing.POD_SET, "operator": "Exists"}]},
        "resourceRules": [cel.rule("", "pods", "CREATE")],
    }
    policy, binding = cel.policy(version, MUTATING_POLICY, NAME, "CREATE", {}, spec)
    record = json.dumps({"format": FORMAT, "owners": owners}, sort_keys=True, separators=(",", ":"))
    return [
        {**policy, "metadata": {"name": NAME, "annotations": {OWNERS: record}}},
        {**binding, "metadata": {"name": NAME}},
    ]
