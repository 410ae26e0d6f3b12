"""Kueue's objects for the pools and teams. Pure."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ....module_utils._errors import FleetError
from ..._base.phrases import abridged
from ..._kube import names, queueing
from ..._kube.leaves import LEAVES_LABELS
from ..._kube.objects import Object
from ..._pool_spec.spec import Team
from ..layout import Layout, Placed
from ..objects import pools_object, priority_of, spelled

HOSTNAME = "kubernetes.io/hostname"
# Without a flavor for something that every pod asks for, a workload with a CPU launcher is never admitted.
ANY_NODE = "accel.any-node"
PODS = {
    "coveredResources": ["pods"],
    "flavors": [{"name": ANY_NODE, "resources": [{"name": "pods", "nominalQuota": "1M"}]}],
}


@dataclass(frozen=True)
class PoolTopology:
    """The node labels by which a pool's work is placed, widest first."""

    levels: tuple[str, ...]
    note: str | None = None

    @classmethod
    def of(cls, pool: Placed) -> PoolTopology:
        """Kueue leaves out a node that lacks one level's label, so a level must be on every node."""
        labels = {node.name: {**node.labels, **node.topology()} for node in pool.nodes}

        def lacking(key: str) -> list[str]:
            return [name for name, own in labels.items() if not own.get(key)]

        if pool.owner.topology is not None:
            for key in pool.owner.topology:
                if lacking(key):
                    raise FleetError(
                        f"accel_pools[{pool.owner.name}].topology has {key}, but {abridged(lacking(key), 3, ', ')} "
                        "would get no work for lack of that label. Label every node of the pool, or remove the level."
                    )
            return cls(pool.owner.topology)
        leaves = min(LEAVES_LABELS, key=lambda key: len(lacking(key)))
        used = [key for key in (leaves, names.NVLINK_DOMAIN) if len(lacking(key)) < len(labels)]
        whole = sorted(
            (key for key in used if not lacking(key)), key=lambda key: len({o[key] for o in labels.values()})
        )
        notes = (
            f"Pool {pool.owner.name} is not placed by {key}, which is missing on {abridged(lacking(key), 3, ', ')}."
            for key in used
            if lacking(key)
        )
        return cls(tuple(whole), " ".join(notes) or None)

    def for_policies(self) -> dict[str, Any]:
        leaves = next((key for key in LEAVES_LABELS if key in self.levels), "")
        return {"levels": [*self.levels, HOSTNAME], "leaves": leaves}


def queue_objects(layout: Layout, teams: Iterable[Team], topologies: Mapping[str, PoolTopology]) -> list[Object]:
    """Every object of the queues, in the order of creation."""
    found = [_object("ResourceFlavor", ANY_NODE)]
    found += [
        _object("WorkloadPriorityClass", names.class_of(pool.name), value=priority_of(pool))
        for pool in layout.pools.values()
    ]
    for owner in (pool for pool in layout.pools.values() if pool.resources and not pool.borrows):
        topology, flavor = _placement(owner, topologies[owner.name])
        name, borrowed = flavor["metadata"]["name"], Counter[str]()
        for team in teams:
            for pool in (layout.pools[key] for key in team.quotas if layout.pools[key].owner is owner.owner):
                grant = layout.quota(team, pool.name)
                borrowed.update(grant if pool.borrows else {})
                found += _queues(team, pool, name, grant)
        # Without a quota of the cohort's own, borrowers get no more than the lender's grants add up to.
        lent = {resource: {"nominalQuota": spelled(borrowed[resource])} for resource in owner.resources}
        cohort = _object("Cohort", names.class_of(owner.name), spec={"resourceGroups": [_group(name, lent)]})
        found += [topology, flavor, cohort]
    return sorted(found, key=lambda obj: queueing.KINDS.index(obj["kind"]))


def _object(kind: str, name: str, namespace: str | None = None, **body: Any) -> Object:
    return pools_object(queueing.API, kind, name, namespace, **body)


def _placement(pool: Placed, topology: PoolTopology) -> tuple[Object, Object]:
    """A pool's Topology and ResourceFlavor. Neither can be edited, so their name follows their content."""
    levels = [{"nodeLabel": key} for key in (*topology.levels, HOSTNAME)]
    tolerations = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in pool.tolerations]
    name = f"{pool.name}.{hashlib.sha256(json.dumps([levels, tolerations]).encode()).hexdigest()[:8]}"
    flavor = {"nodeLabels": {names.POOL: pool.name}, "topologyName": name, "tolerations": tolerations}
    return _object("Topology", name, spec={"levels": levels}), _object("ResourceFlavor", name, spec=flavor)


def _group(flavor: str, quotas: Mapping[str, Object]) -> Object:
    resources = [{"name": resource, **quota} for resource, quota in quotas.items()]
    return {"coveredResources": list(quotas), "flavors": [{"name": flavor, "resources": resources}]}


def _queues(team: Team, pool: Placed, flavor: str, grant: Mapping[str, int]) -> list[Object]:
    granted, other = ("borrowingLimit", "nominalQuota") if pool.borrows else ("nominalQuota", "borrowingLimit")
    quotas = {resource: {granted: spelled(grant.get(resource, 0)), other: "0"} for resource in pool.resources}
    name = f"{team.name}.{pool.name}"
    spec = {
        "cohortName": names.class_of(pool.owner.name),
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
        # `Any` would evict production work whose grant has been lowered.
        "preemption": {"reclaimWithinCohort": "Never" if pool.borrows else "LowerPriority"},
        "resourceGroups": [_group(flavor, quotas), PODS],
    }
    return [
        _object("ClusterQueue", name, spec=spec),
        _object("LocalQueue", pool.name, team.name, spec={"clusterQueue": name}),
    ]
