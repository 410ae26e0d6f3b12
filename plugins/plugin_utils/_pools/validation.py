"""The ValidatingAdmissionPolicies that keep each team to its pools."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._hardware.vendors import VENDORS
from .._kube import names
from .._kube.devices import SHARED
from .._kube.objects import Object
from . import cel
from .cel import literal

KIND = "ValidatingAdmissionPolicy"
NAME = "accel-fleet-pools"

# Kubernetes adds these to pods itself.
BUILT_IN_TOLERATIONS = [f"node.kubernetes.io/{state}" for state in ("not-ready", "unreachable", "memory-pressure")]
# Pod Security's baseline, and IPC_LOCK, which RDMA jobs need and baseline forbids.
CAPABILITIES = [
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "IPC_LOCK"),
]
# JobSet's exclusive placement keeps jobs apart by this label, across namespaces.
JOBSET_JOB = "jobset.sigs.k8s.io/job-key"
POOL_SELECTOR = f"spec.?nodeSelector[?{literal(names.POOL)}].orValue('')"
NODE_TERMS = (
    "spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])"
)
# A cdi.k8s.io annotation that the pod did not have before. On creation there is no oldObject.
GAINS_CDI = (
    "object.metadata.?annotations.orValue({}).exists(a, a.contains('cdi.k8s.io/') && (oldObject == null "
    "|| oldObject.metadata.?annotations[?a].orValue('') != object.metadata.annotations[a]))"
)
# What a message can mention, in braces.
MENTIONS = {
    "team": "namespaceObject.metadata.name",
    "pool": "variables.pool",
    "granted": "(size(variables.granted) == 0 ? 'none' : variables.granted.join(', '))",
    "class": "variables.priorityClass",
    "nodes": "string(variables.own.nodes)",
    "resources": "variables.own.resources.map(r, string(r)).join(' or ')",
    "levels": "variables.own.levels.map(l, string(l)).join(', ')",
    "grace": "string(variables.own.grace)",
    "tolerations": "variables.forbidden.map(t, string(t.?key.orValue('every taint'))).join(', ')",
}


def team_policies(
    pools: Mapping[str, Mapping[str, Any]], tolerations: Sequence[str], mutating: bool, revision: str
) -> list[Object]:
    """The admission policies that hold teams to their pools.

    Grants are checked on creation alone, so that a pod of a withdrawn pool can still lose its finalizers.
    """
    variables = {**cel.team_variables(pools), "forbidden": _forbidden(tolerations)}
    tolerated = rule(
        "size(variables.forbidden) == 0",
        "This pod may not tolerate {tolerations}: that would open nodes outside the pools of team {team}. "
        "Remove the toleration.",
    )
    current = rule(
        f"{cel.PROBED}.orValue({literal(revision)}) == {literal(revision)}", "The policies are not in step yet."
    )
    rules = [current, *_pool_rules(), tolerated, *_gpu_rules(mutating), *_escape_rules(), _anti_affinity_rule()]
    return [
        *cel.policy("v1", KIND, NAME, "CREATE", variables, {"validations": rules}),
        *cel.policy("v1", KIND, f"{NAME}-updates", "UPDATE", variables, _updates(tolerated)),
    ]


def outsider_policy(pools: Sequence[str], exempt: Sequence[str] | None) -> list[Object]:
    """The admission policy for namespaces of no team. With a list of exempt ones, all others get no GPUs."""
    rules = [
        rule(
            f"!(variables.priorityClass in {literal([names.class_of(pool) for pool in pools])})",
            "The priority class {class} belongs to a GPU pool, and namespace {team} is not a team in accel_teams.",
        )
    ]
    if exempt is not None:
        rules.append(
            rule(
                f"!variables.gpu || request.namespace in {literal(exempt)} "
                f"|| request.namespace.startsWith({literal(names.VALIDATION_PREFIX)})",
                "GPUs are shared out by pools, and namespace {team} is not a team in accel_teams.",
            )
        )
    return cel.policy("v1", KIND, f"{NAME}-outsiders", "CREATE", cel.POD_VARIABLES, {"validations": rules}, teams=False)


def _updates(tolerated: Object) -> Object:
    """The rules for what a stored pod can still gain: tolerations, annotations and, while gated, a choice of nodes."""

    def changed(field: str) -> str:
        return f"object.{field} != oldObject.{field}"

    moved = f"{changed(POOL_SELECTOR)} || {changed(NODE_TERMS)}"
    matters = f"{changed('spec.?tolerations.orValue([])')} || {moved} || {GAINS_CDI}"
    # A GPU pod has its pool's selector from the start, and Kubernetes lets nobody change that.
    rules = [tolerated, _cdi_rule(), _selection_rule(exempt=f"variables.gpu || !({moved})")]
    return {"matchConditions": [{"name": "reach-changes", "expression": matters}], "validations": rules}


def rule(expression: str, message: str) -> Object:
    parts = re.split(r"\{(\w+)\}", message)
    text = " + ".join(MENTIONS[part] if index % 2 else literal(part) for index, part in enumerate(parts) if part)
    return {"expression": expression, "messageExpression": text, "reason": "Forbidden"}


def _forbidden(extra: Sequence[str]) -> str:
    """The ExtendedResourceToleration plugin adds a toleration for each resource asked for, under its first name."""
    key = "t.?key.orValue('')"
    return (
        f"object.spec.?tolerations.orValue([]).filter(t, !({key} in {literal([*BUILT_IN_TOLERATIONS, *extra])}"
        f" || {key} == {literal(names.ANY_GPU)}"
        f" || ({key}.contains('/') && !{key}.startsWith({literal(names.PREFIX)})"
        f" && variables.containers.exists(c, {key} in {cel.limits('c')} && string(c.resources.limits[{key}]) != '0'))"
        f" || (variables.containers.exists(c, {key} in {cel.limits('c')}) && {cel.is_gpu(key)})"
        f" || (variables.gpu && variables.allowed && {key} in variables.own.tolerations)"
        " || (oldObject != null && t in oldObject.spec.?tolerations.orValue([]))))"
    )


def _pool_rules() -> list[Object]:
    return [
        rule(
            "variables.allowed || !(variables.gpu || variables.label != '')",
            cel.NOT_GRANTED,
        ),
        rule(
            "variables.classPool in ['', variables.pool]",
            "The priority class {class} is not that of the pod's pool, {pool}. Remove priorityClassName.",
        ),
        rule(
            "variables.gpu || (variables.classPool == '' && !variables.priorityClass.startsWith('system-'))",
            "A pod that asks for no GPU may not have the priority class {class}. Remove priorityClassName.",
        ),
        rule(
            "object.spec.?nodeName.orValue('') == ''",
            "nodeName would bypass the pools of team {team}. Remove it, or select on kubernetes.io/hostname.",
        ),
        _selection_rule(),
    ]


def _selection_rule(exempt: str = "false") -> Object:
    """The rule that a pod selects the nodes of no pool but its own."""
    selector = f"object.{POOL_SELECTOR}"
    elsewhere = (
        f"object.{NODE_TERMS}.exists(t, t.?matchExpressions.orValue([]).exists(e, e.key == {literal(names.POOL)} "
        "&& e.operator == 'In' && !(variables.gpu && variables.allowed && variables.own.nodes in e.values)))"
    )
    return rule(
        f"{exempt} || (({selector} == '' || (variables.gpu && variables.allowed && {selector} == variables.own.nodes)) "
        f"&& !{elsewhere})",
        "This pod selects the nodes of a pool that it is not in. The pools of team {team}: {granted}. "
        f"Ask for a GPU, and choose among them with the pod label {names.POOL}.",
    )


def _anti_affinity_rule() -> Object:
    """The rule that a pod does not keep other namespaces' pods from idle GPUs.

    The scheduler obeys a running pod's anti-affinity whatever its priority, and preempts only on the node that it is
    considering. So one pod with a wide topologyKey could close a whole pool.
    """
    terms = "object.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([])"
    own = "!has(t.namespaceSelector) && t.?namespaces.orValue([]).all(n, n == request.namespace)"
    borrower = "variables.gpu && variables.allowed && variables.own.borrows"
    narrow = (
        "t.topologyKey == 'kubernetes.io/hostname' || (variables.gpu && t.?labelSelector.?matchExpressions.orValue([])"
        f".exists(e, e.key == {literal(JOBSET_JOB)} && e.operator == 'Exists'))"
    )
    return rule(
        f"variables.privileged || {terms}.all(t, ({own}) || (!({borrower}) && ({narrow})))",
        "This pod's required podAntiAffinity would keep other namespaces' pods off GPUs that team {team} does not "
        "hold. Remove its namespaces and namespaceSelector, or make it preferred.",
    )


def _cdi_rule() -> Object:
    return rule(
        f"variables.privileged || !{GAINS_CDI}",
        "A cdi.k8s.io annotation would reach devices outside the quota of team {team}. Remove it.",
    )


def _gpu_rules(mutating: bool) -> list[Object]:
    any_gpu = literal(names.ANY_GPU)
    placeholder = (
        f"A container asks for both {names.ANY_GPU} and a vendor's GPU resource. Keep one."
        if mutating
        else f"This cluster cannot translate {names.ANY_GPU}. In pool {{pool}}, ask for {{resources}}."
    )
    rules = {
        "variables.own.resource != ''": "Pool {pool} has no nodes yet, and its kind of GPU is not known.",
        f"!variables.containers.exists(c, {any_gpu} in {cel.gpu_names('c')})": placeholder,
        f"variables.containers.all(c, {cel.gpu_names('c')}.all(r, r in variables.own.resources))": (
            "Pool {pool} does not have the kind of GPU that this pod asks for. Ask for "
            + (f"{names.ANY_GPU} or {{resources}}." if mutating else "{resources}.")
        ),
        f"variables.classPool != '' && object.spec.?nodeSelector[?{literal(names.POOL)}].hasValue()": (
            f"A GPU pod in pool {{pool}} must have priorityClassName: {names.CLASS_PREFIX}{{pool}} "
            f"and the nodeSelector {names.POOL}: {{nodes}}."
        ),
        f"variables.containers.all(c, string({cel.limits('c')}[?{literal(SHARED)}].orValue('0')) in ['0', '1'])": (
            "Pool {pool} is time-sliced, and two slices may be the same GPU. Ask for 1."
        ),
        "!variables.own.borrows || object.spec.?terminationGracePeriodSeconds.orValue(0) <= variables.own.grace": (
            "Pool {pool} borrows GPUs and must give them back: set terminationGracePeriodSeconds to {grace} or less."
        ),
    }
    return [rule(f"!(variables.gpu && variables.allowed) || ({check})", message) for check, message in rules.items()]


def _escape_rules() -> list[Object]:
    """The ways in which a container reaches devices that no quota has counted."""
    selectors = [vendor.visible_devices for vendor in VENDORS.values()]
    rules = {
        f"variables.containers.all(c, c.?env.orValue([]).all(e, !(e.name in {literal(selectors)}) "
        "|| e.?value.orValue('?') in ['void', 'none']))": (
            f"{', '.join(selectors)} would reach GPUs outside the quota of team {{team}}. "
            "Remove the variable: a container sees the GPUs that it asks for in resources.limits."
        ),
        "variables.containers.all(c, !c.?securityContext.?privileged.orValue(false) && "
        f"c.?securityContext.?capabilities.?add.orValue([]).all(a, a in {literal(CAPABILITIES)})) "
        "&& !object.spec.?volumes.orValue([]).exists(v, has(v.hostPath)) && !object.spec.?hostPID.orValue(false) "
        "&& !object.spec.?hostIPC.orValue(false) && !object.spec.?hostNetwork.orValue(false)": (
            "Privileged containers, extra capabilities, hostPath volumes and the host's namespaces would bypass the "
            "quota and isolation of team {team}. Remove them, or have the team declared with privileged: true."
        ),
    }
    return [*(rule(f"variables.privileged || ({check})", message) for check, message in rules.items()), _cdi_rule()]
