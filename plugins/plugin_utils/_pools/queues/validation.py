"""The ValidatingAdmissionPolicies that hold a team to its grant while Kueue, and no ResourceQuota, counts it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._kube import names, queueing
from ..._kube.objects import Object
from .. import cel
from ..cel import literal
from ..objects import MEMBERSHIP
from ..validation import KIND, rule
from . import templates
from .mutation import NAME
from .templates import gpus_of, marks

_MAY = "authorizer.group('{}').resource('{}').namespace(request.namespace).check('{}').allowed()".format
# Kueue itself, and administrators.
KEEPER = _MAY(queueing.GROUP, "workloads", "update")
# Controllers are neither. A member can run a pod as any service account of the team's namespace.
MEMBER = (
    "(!request.userInfo.username.startsWith('system:') "
    "|| request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') "
    f"|| {_MAY(*MEMBERSHIP)}) && !{KEEPER}"
)
OWNABLE = [("apps", "deployments"), ("apps", "replicasets"), ("apps", "statefulsets"), ("batch", "cronjobs")]


def validating_policies(pools: Mapping[str, Mapping[str, Any]]) -> list[Object]:
    def policy(name: str, match: str | list[Object], variables: Mapping[str, str], *rules: Object) -> list[Object]:
        everything = {**variables, "member": MEMBER}
        return cel.policy("v1", KIND, f"{NAME}-{name}", match, everything, {"validations": rules})

    owned = [cel.rule(group, resource, "CREATE", "UPDATE") for group, resource in OWNABLE]
    writes = templates.rules("CREATE", "UPDATE")
    return [
        *policy("pods", "CREATE", cel.team_variables(pools), *_new_pods()),
        *policy("pod-updates", "UPDATE", {}, *_changed_pods()),
        *policy("workloads", writes, templates.workload_variables(pools), *_workloads()),
        *policy("owners", [*writes, *owned], {}, _no_false_owner()),
        *policy("deletions", templates.rules("DELETE"), {}, _no_orphans()),
    ]


def _gated(holder: str, gate: str) -> str:
    return f"{holder}.spec.?schedulingGates.orValue([]).exists(g, g.name == {literal(gate)})"


def _new_pods() -> list[Object]:
    queue = f"{marks('object', 'labels')}[?{literal(queueing.ADMITTED_BY)}].orValue(variables.pool)"
    group = literal(queueing.PREFIX + "pod-group-name")
    # The pools' own policy refuses a pod that is not allowed, and says why.
    other = "!variables.gpu || !variables.allowed"
    return [
        rule(
            f"{other} || {_gated('object', queueing.TOPOLOGY_GATE)}",
            "This GPU pod has not been through the queue of pool {pool}: Kueue has not admitted its owner.",
        ),
        rule(
            f"{other} || {_gated('object', queueing.ADMISSION_GATE)} || !variables.member",
            "This GPU pod names queued work as its controller, so the queue of pool {pool} would not count it. "
            "Remove its ownerReferences, or their `controller`.",
        ),
        rule(
            f"{other} || {queue} == variables.pool",
            "This pod is in pool {pool}, but its workload was admitted to another. Submit the workload again.",
        ),
        rule(
            f"{other} || !({group} in {marks('object', 'labels')} || {group} in {marks('object', 'annotations')})",
            "The pods of a Kueue pod group could not be deleted by their team. Use a Job.",
        ),
    ]


def _kueues(holder: str, part: str) -> str:
    return f"dyn({marks(holder, part)}).transformMapEntry(k, v, k.startsWith({literal(queueing.PREFIX)}), {{k: v}})"


def _same_marks() -> Object:
    same = " && ".join(
        f"{_kueues('object', part)} == {_kueues('oldObject', part)}" for part in ("labels", "annotations")
    )
    return rule(
        f"oldObject == null || ({same}) || !variables.member",
        f"Labels and annotations under {queueing.PREFIX} decide the queue and the priority, and cannot be changed. "
        f"To use another pool, submit the work again with the label {names.POOL}.",
    )


def _changed_pods() -> list[Object]:
    gates = (queueing.ADMISSION_GATE, queueing.TOPOLOGY_GATE)
    kept = " && ".join(f"({_gated('object', gate)} || !{_gated('oldObject', gate)})" for gate in gates)
    before, after = marks("oldObject", "labels"), marks("object", "labels")
    owners = "object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])"
    alone = f"{literal(queueing.PREFIX + 'managed')} in {before}"
    return [
        rule(
            f"({kept}) || {KEEPER}", "Only Kueue lets a pod out of its queue. `kubectl get workloads` shows its place."
        ),
        _same_marks(),
        rule(
            f"size({_kueues('oldObject', 'labels')}) == 0 "
            f"|| ({owners} && ({alone} || {before}.all(k, k in {after} && {after}[k] == {before}[k]))) "
            "|| !variables.member",
            "A queued pod keeps its ownerReferences and the labels that it has, "
            "since one that left its owner would not be counted.",
        ),
    ]


def _workloads() -> Sequence[Object]:
    def asks(label: str) -> str:
        return f"variables.askers.exists(t, {literal(label)} in {marks('t', 'labels')})"

    level = f"{marks('t', 'annotations')}[?{literal(queueing.REQUIRED)}].orValue(variables.own.levels[0])"
    new = "request.operation == 'CREATE' && variables.gpu"
    lacks = "Pool {{pool}} has nodes without {}, so it cannot keep a job in one. Remove the label {}.".format
    checks = {
        "variables.own.resource != ''": "Pool {pool} has no nodes yet, and its kind of GPU is not known.",
        f"variables.resources.all(p, {gpus_of('variables.resources[p]')}.all(g, g in variables.own.resources))": (
            f"Pool {{pool}} does not have the kind of GPU that this work asks for. Ask for one of {names.ANY_GPU} "
            "or {resources}."
        ),
        f"!{asks(names.SAME_DOMAIN)} || {literal(names.NVLINK_DOMAIN)} in variables.own.levels": lacks(
            "an NVLink domain", names.SAME_DOMAIN
        ),
        f"!{asks(names.SAME_LEAVES)} || variables.own.leaves != ''": lacks(
            "a known group of leaves", names.SAME_LEAVES
        ),
        f"variables.askers.all(t, {level} in variables.own.levels)": (
            "This work requires a topology level that pool {pool} does not have. Its levels: {levels}."
        ),
        f"{marks('object', 'labels')}[?{literal(names.POOL)}].orValue(variables.pool) == variables.pool": (
            f"The label {names.POOL} chooses a pool only in the pod template, which is in {{pool}}. Write it there."
        ),
        "!object.spec.?manualSelector.orValue(false)": "A queued Job cannot have manualSelector. Remove its selector.",
    }
    return [
        rule(
            f"!({new}) || variables.named.all(p, p == variables.pool)",
            f"A workload is queued in one pool. Give each template that asks for GPUs the same label {names.POOL}.",
        ),
        rule(f"!({new}) || variables.pool in variables.granted", cel.NOT_GRANTED),
        *(rule(f"!({new} && variables.allowed) || ({check})", message) for check, message in checks.items()),
        rule(
            f"!{templates.QUEUED} || !variables.resources.exists(p, {literal(names.ANY_GPU)} in "
            "variables.resources[p].limits) || !variables.member",
            f"The queue would not count {names.ANY_GPU} here. Submit it again, with one GPU resource to a container.",
        ),
        _same_marks(),
        rule(
            f"!{templates.QUEUED} || object.metadata.?finalizers.orValue([])"
            ".all(f, oldObject != null && f in oldObject.metadata.?finalizers.orValue([])) || !variables.member",
            "A finalizer would keep this work's pods running after its deletion has freed their grant. Remove it.",
        ),
    ]


def _no_false_owner() -> Object:
    had = "oldObject != null && o in oldObject.metadata.?ownerReferences.orValue([])"
    false = f"{templates.OWNED_BY_WORK} && !({had})"
    return rule(
        f"!object.metadata.?ownerReferences.orValue([]).exists(o, {false}) || !variables.member",
        "This names other work as its controller, so no queue would count its pods. Remove its ownerReferences, or "
        "their `controller`.",
    )


def _no_orphans() -> Object:
    """The API orphans a Job's pods unless it is told otherwise. kubectl tells it."""
    policy = "dyn(request.options).?propagationPolicy.orValue(request.kind.kind == 'Job' ? 'Orphan' : '')"
    orphans = f"({policy} == 'Orphan' || dyn(request.options).?orphanDependents.orValue(false))"
    ended = "c.type in ['Complete', 'Failed'] && c.status == 'True'"
    idle = f"oldObject.?status.?conditions.orValue([]).exists(c, {ended})"
    queued = f"{literal(queueing.QUEUE)} in {marks('oldObject', 'labels')}"
    return rule(
        f"!({queued}) || !{orphans} || ({idle}) || !variables.member",
        "Its pods would run on outside the queue. Delete it with propagationPolicy Background or Foreground.",
    )
