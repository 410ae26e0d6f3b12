"""The MutatingAdmissionPolicies that put GPU workloads and pods into their pool's queue.

They run before Kueue's webhook. Kueue counts and places by a workload's templates, so these get the real resource.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._kube import names, queueing
from ..._kube.objects import Object
from ..._kube.surroundings import MUTATING_POLICY
from .. import cel
from ..cel import add, literal, when
from . import templates
from .objects import HOSTNAME
from .templates import TRAIN_JOB, marks, overlaid

NAME = "accel-fleet-queues"
# With each of these, work would be admitted under another size or priority than its own.
STRIPPED = [
    queueing.PREFIX + key
    for key in ("prebuilt-workload-name", "priority-boost", "elastic-job", "role-hash", "pod-suspending-parent")
]
# A copy of admitted work still names the admission of its original, and Kueue would not start it.
STALE = (
    f"(object.metadata.?ownerReferences.orValue([]).exists(o, {templates.OWNED_BY_WORK}) "
    f"? [] : {literal(queueing.OF_ADMISSION)})"
)
# Kueue places a group's two pod sets, one of which must be a single pod, in one domain.
GROUP = queueing.PREFIX + "podset-group-name"
PLACED = "variables.gpu && variables.allowed && variables.own.resource != ''"


def mutating_policies(version: str, pools: Mapping[str, Mapping[str, Any]]) -> list[Object]:
    of_pods = [(PLACED, _join_queue(f"{_has_topology('object')} ? {{}} : {literal({queueing.UNCONSTRAINED: 'true'})}"))]
    created = f"request.operation == 'CREATE' && {PLACED}"
    # A manifest that is applied again brings the generic name back, and a Job's template must not change.
    queued = f"{templates.QUEUED} && {PLACED}"
    of_workloads = [
        (created, _join_queue("{}")),
        (queued, _real_resource()),
        (f"{created} && size(variables.own.rdma) > 0", _rdma()),
        (queued, _requests()),
        (created, _place_templates()),
        (f"{created} && {TRAIN_JOB}", _place_train_job()),
    ]
    return [
        *cel.policy(version, MUTATING_POLICY, f"{NAME}-pods", "CREATE", cel.team_variables(pools), cel.steps(of_pods)),
        *cel.policy(
            version,
            MUTATING_POLICY,
            f"{NAME}-workloads",
            templates.rules("CREATE", "UPDATE"),
            templates.workload_variables(pools),
            cel.steps(of_workloads),
        ),
    ]


def _has_topology(holder: str) -> str:
    return f"{marks(holder, 'annotations')}.exists(a, a in {literal(queueing.TOPOLOGIES)})"


def _join_queue(annotations: str) -> list[str]:
    labels = literal(
        {queueing.QUEUE: "$pool", queueing.PRIORITY: "$priority"},
        pool="variables.pool",
        priority=f"{literal(names.CLASS_PREFIX)} + variables.pool",
    )
    return [
        add(f"/metadata/{part}", overlaid(marks("object", part), f"dyn({ours})", f"({literal(STRIPPED)} + {STALE})"))
        for part, ours in (("labels", labels), ("annotations", annotations))
    ]


def _each_resources(condition: str, tail: str, operation: str) -> list[str]:
    return [f"variables.resources.transformList(p, r, {condition}, JSONPatch{{path: p + {tail}, {operation}}})"]


def _real_resource() -> list[str]:
    """A container that asks for different numbers under both names is left for validation to refuse."""
    generic, real = literal(names.ANY_GPU), "string(variables.own.resource)"
    return _each_resources(
        f"{generic} in r.limits && (!({real} in r.limits) || string(r.limits[{real}]) == string(r.limits[{generic}]))",
        f"'/limits/' + jsonpatch.escapeKey({real})",
        f"op: 'move', from: p + '{cel.pointer('limits', names.ANY_GPU)}'",
    )


def _rdma() -> list[str]:
    """Kueue must see that a node's RDMA devices can run out before its GPUs."""
    limits = "variables.own.rdma.transformMapEntry(i, pair, {string(pair[0]): dyn(string(pair[1]))})"
    value = overlaid(limits, "r.limits")
    return _each_resources("!p.contains('/initContainers/')", "'/limits'", f"op: 'add', value: {value}")


def _requests() -> list[str]:
    """A restarted Kueue takes a template with limits alone to use no node, and admits more onto full ones."""
    own = f"r.?requests.orValue({{}}).transformMapEntry(k, v, k != {literal(names.ANY_GPU)}, {{k: v}})"
    return _each_resources("true", "'/requests'", f"op: 'add', value: {overlaid('r.limits', own)}")


def _topology(holder: str) -> str:
    """The annotation that asks Kueue for what the labels ask. It tries a preferred level, and then each wider one."""
    labels = marks(holder, "labels")
    domain, leaves = ({queueing.REQUIRED: level} for level in (names.NVLINK_DOMAIN, "$leaves"))
    return (
        f"({literal(names.SAME_DOMAIN)} in {labels} ? {literal(domain)} "
        f": {literal(names.SAME_LEAVES)} in {labels} ? {literal(leaves, leaves='variables.own.leaves')} "
        f": {literal({queueing.PREFERRED: HOSTNAME})})"
    )


def _place_templates() -> Sequence[str]:
    def each(condition: str, tail: str, value: str) -> str:
        patch = f"JSONPatch{{op: 'add', path: p + '{tail}', value: {value}}}"
        return f"variables.templates.transformList(p, t, {condition}, {patch})"

    # A PyTorchJob's master is one more rank, and belongs beside its workers.
    grouped = (
        "request.kind.kind == 'PyTorchJob' && size(variables.askers) == 2 "
        f"&& variables.askers.all(u, !{_has_topology('u')} && {_topology('u')} == {_topology('t')})"
    )
    placed = templates.joined(_topology("t"), when(grouped, literal({GROUP: "ranks"}), "{}"))
    asked = when(_has_topology("t"), "dyn({})", f"dyn({placed})")
    pool = literal({names.POOL: "$pool"}, pool="variables.pool")
    return [
        each("!has(t.metadata)", "/metadata", "{}"),
        each("true", "/metadata/labels", overlaid(marks("t", "labels"), pool, STALE)),
        each("true", "/metadata/annotations", overlaid(marks("t", "annotations"), asked, STALE)),
    ]


def _place_train_job() -> list[str]:
    """Patch the runtime's template for the trainers, which Kubeflow calls `node`."""
    metadata = {"labels": {names.POOL: "$pool"}, "annotations": "$topology"}
    job = {"name": "node", "template": {"spec": {"template": {"metadata": metadata}}}}
    patch = literal(
        {"manager": names.PREFIX + "queues", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}}},
        pool="variables.pool",
        topology=_topology("object"),
    )
    others = f"object.spec.?runtimePatches.orValue([]).filter(one, one.manager != {literal(names.PREFIX + 'queues')})"
    return [add("/spec/runtimePatches", f"{others} + [dyn({patch})]")]
