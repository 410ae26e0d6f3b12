"""The Kubernetes objects that make up pools and teams. Pure."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...module_utils._hardware.vendors import VENDORS
from .._kube import names, queueing
from .._kube.devices import SHARED
from .._kube.objects import Object, labelled, new_object
from .._pool_spec.spec import Team
from .layout import Layout, Placed

RBAC = "rbac.authorization.k8s.io"
ROLE = "accel-fleet-member"
NO_POOL = "accel.no-pool"  # with a dot, which no pool's name has
PRODUCTION_PRIORITY = 1000
# Below ordinary pods, but above -10, under which the cluster autoscaler adds no nodes.
BORROWER_PRIORITY = -5

READ = ["get", "list", "watch"]
WRITE = [*READ, "create", "update", "patch", "delete", "deletecollection"]
# Narrower than `edit`, which may delete the NetworkPolicy and, by impersonation or tokens, act as a service account.
MEMBER_RULES = [
    ("", ["pods", "services", "configmaps", "secrets", "persistentvolumeclaims", "serviceaccounts"], WRITE),
    ("", ["pods/exec", "pods/attach", "pods/portforward"], ["get", "create"]),
    ("", ["pods/log", "events", "resourcequotas", "limitranges", "namespaces"], READ),
    ("events.k8s.io", ["events"], READ),
    (
        "apps",
        [kind + part for kind in ("deployments", "replicasets", "statefulsets") for part in ("", "/scale")],
        WRITE,
    ),
    ("batch", ["jobs", "cronjobs"], WRITE),
    ("autoscaling", ["horizontalpodautoscalers"], WRITE),
    ("networking.k8s.io", ["networkpolicies"], READ),
    ("jobset.x-k8s.io", ["jobsets"], WRITE),
    ("kubeflow.org", ["mpijobs"], WRITE),
    ("resource.nvidia.com", ["computedomains"], WRITE),
]
# A permission that opens nothing. By it, a policy tells a member's service account from a controller's.
MEMBERSHIP = ("accel.fleet", "teams", "belong")
QUEUE_RULES = [
    ("kubeflow.org", ["pytorchjobs"], WRITE),
    ("trainer.kubeflow.org", ["trainjobs"], WRITE),
    ("trainer.kubeflow.org", ["trainingruntimes"], READ),
    ("ray.io", ["rayjobs"], WRITE),
    ("ray.io", ["rayclusters"], READ),
    ("policy", ["poddisruptionbudgets"], WRITE),
    (queueing.GROUP, ["workloads", "localqueues"], READ),
    (MEMBERSHIP[0], [MEMBERSHIP[1]], [MEMBERSHIP[2]]),
]


def pools_object(api_version: str, kind: str, name: str, namespace: str | None = None, **body: Any) -> Object:
    return labelled(new_object(api_version, kind, name, namespace, **body), {names.PART: names.PART_VALUE})


def priority_of(pool: Placed) -> int:
    return BORROWER_PRIORITY if pool.borrows else PRODUCTION_PRIORITY


def priority_class(pool: Placed) -> Object:
    """A pool's PriorityClass. Its annotation lets the report describe the pool without the inventory."""
    made = pools_object(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        names.class_of(pool.name),
        value=priority_of(pool),
        preemptionPolicy="Never" if pool.borrows else "PreemptLowerPriority",
        description=f"Pods of the GPU pool {pool.name}.",
    )
    described = {"nodes": pool.owner.name, "resources": pool.resources}
    made["metadata"]["annotations"] = {names.DESCRIPTION: json.dumps(described)}
    return made


def member_role(extra_rules: Sequence[Mapping[str, Any]], queued: bool, live: Object | None) -> Object:
    """What members may do. They keep what came with the queues, or they could not delete their work afterwards."""
    had = any(MEMBERSHIP[2] in rule["verbs"] for rule in (live or {}).get("rules") or ())
    allowed = [*MEMBER_RULES, *(QUEUE_RULES if queued or had else ())]
    rules = [{"apiGroups": [group], "resources": kinds, "verbs": verbs} for group, kinds, verbs in allowed]
    return pools_object(f"{RBAC}/v1", "ClusterRole", ROLE, rules=[*rules, *extra_rules])


def team_objects(team: Team, layout: Layout, queued: bool = False) -> list[Object]:
    """A team's objects in the order of creation, so that members get in only once their limits stand."""
    annotations = {names.GRANTED: ",".join(team.quotas), names.DEFAULT_POOL: team.default_pool or ""}
    if team.privileged:
        annotations[names.PRIVILEGED] = "true"
    metadata = {"name": team.name, "labels": {names.TEAM: team.name}, "annotations": annotations}
    nothing = dict.fromkeys(_every_resource(layout), 0)
    classes = [names.class_of(pool) for pool in team.quotas]
    quotas = []
    for pool in team.quotas:
        amounts = {**nothing, **layout.quota(team, pool)}
        # A quota counts pods that wait in a queue too, and would leave an admitted job short of pods.
        counted = {resource: amount for resource, amount in amounts.items() if not (queued and amount)}
        quotas.append(_quota(team, names.class_of(pool), counted, "In", [names.class_of(pool)]))
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
        *quotas,
        _quota(team, NO_POOL, nothing, "NotIn", classes),
        _isolation(team),
        *_binding(team),
    ]


def _every_resource(layout: Layout) -> list[str]:
    """The resources that each quota must list. A name that a quota does not list is unlimited."""
    whole = [vendor.resource for vendor in VENDORS.values()]
    pooled = [name for pool in layout.pools.values() for name in pool.resources]
    return sorted({*whole, SHARED, *pooled})


def _quota(team: Team, name: str, amounts: Mapping[str, int], operator: str, classes: Iterable[str]) -> Object:
    # Kubernetes accepts a `limits.` key for a GPU but never counts against it.
    spec: Object = {"hard": {f"requests.{resource}": spelled(amount) for resource, amount in amounts.items()}}
    if values := list(classes):
        spec["scopeSelector"] = {
            "matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": values}]
        }
    return pools_object("v1", "ResourceQuota", name, team.name, spec=spec)


def spelled(amount: int) -> str:
    """A count as the API server spells it."""
    return f"{amount // 1000}k" if amount and amount % 1000 == 0 else str(amount)


def _isolation(team: Team) -> Object:
    labels = ({"kubernetes.io/metadata.name": name} for name in team.open_to or ())
    others = [{"namespaceSelector": {"matchLabels": each}} for each in labels]
    spec = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": {}}, *others]}]}
    return pools_object("networking.k8s.io/v1", "NetworkPolicy", "accel-isolation", team.name, spec=spec)


def _binding(team: Team) -> list[Object]:
    subjects = [
        *({"apiGroup": RBAC, "kind": "User", "name": name} for name in team.users),
        *({"apiGroup": RBAC, "kind": "Group", "name": name} for name in team.groups),
    ]
    for account in team.service_accounts:
        namespace, name = account.split("/")
        subjects.append({"kind": "ServiceAccount", "namespace": namespace, "name": name})
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": ROLE}
    binding = pools_object(f"{RBAC}/v1", "RoleBinding", "accel-members", team.name, roleRef=role, subjects=subjects)
    return [binding] if subjects else []
