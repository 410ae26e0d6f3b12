"""Pieces of CEL that the admission policies share. Values enter an expression only through `literal`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .._kube import names
from .._kube.devices import knowledge
from .._kube.objects import Object
from .._kube.surroundings import ADMISSION

CONTAINER_LISTS = ("containers", "initContainers")
NOT_GRANTED = "Team {team} has no quota in the pool '{pool}'. Its pools: {granted}."


def literal(value: Any, **expressions: str) -> str:
    """A JSON value as CEL. A string such as "$pool" stands for the expression of that name."""
    # CEL wants all the entries of a literal to have one type, hence dyn.
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(k)}: dyn({literal(v, **expressions)})" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return expressions[value[1:]] if value[:1] == "$" and value[1:] in expressions else json.dumps(value)
    if isinstance(value, Sequence):
        return "[" + ", ".join(f"dyn({literal(item, **expressions)})" for item in value) + "]"
    return json.dumps(value)


def when(condition: str, patches: str, otherwise: str = "[]") -> str:
    return f"({condition} ? {patches} : {otherwise})"


def pointer(*keys: str) -> str:
    return "".join("/" + key.replace("/", "~1") for key in keys)


def add(path: str, value: str) -> str:
    return f"[JSONPatch{{op: 'add', path: {literal(path)}, value: {value}}}]"


def steps(conditional: Sequence[tuple[str, Sequence[str]]]) -> Object:
    """A mutating policy's spec, from conditions and their patches. Each step sees what the one before has left."""
    mutations = [
        {"patchType": "JSONPatch", "jsonPatch": {"expression": when(condition, " + ".join(patches))}}
        for condition, patches in conditional
    ]
    return {"reinvocationPolicy": "Never", "mutations": mutations}


def is_gpu(name: str) -> str:
    pattern = literal(knowledge()["accelerator_resources"])
    return f"({name} == {literal(names.ANY_GPU)} || {name}.matches({pattern}))"


def limits(container: str) -> str:
    return f"{container}.?resources.?limits.orValue({{}})"


def gpu_names(container: str) -> str:
    """The GPU resources of which a container asks for more than 0."""
    return f"{limits(container)}.filter(r, {is_gpu('r')} && string({container}.resources.limits[r]) != '0')"


POD_VARIABLES = {
    "containers": "object.spec.containers + object.spec.?initContainers.orValue([])",
    "gpu": f"variables.containers.exists(c, size({gpu_names('c')}) > 0)",
    "priorityClass": "object.spec.?priorityClassName.orValue('')",
}


PROBED = f"object.metadata.?annotations[?{literal(names.PROBE)}]"
DEFAULT_POOL = f"namespaceObject.metadata.?annotations[?{literal(names.DEFAULT_POOL)}].orValue('')"


def team_variables(pools: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """The CEL variables that the teams' policies share.

    `pool` is the pod's label, else its class, else the team's default.
    """
    annotation = "namespaceObject.metadata.?annotations[?{}].orValue('')".format
    return {
        **POD_VARIABLES,
        "pools": literal(pools),
        "granted": f"{annotation(literal(names.GRANTED))}.split(',').filter(p, p in variables.pools)",
        "privileged": f"{annotation(literal(names.PRIVILEGED))} == 'true'",
        "label": f"object.metadata.?labels[?{literal(names.POOL)}].orValue('')",
        "classPool": (
            f"variables.priorityClass.startsWith({literal(names.CLASS_PREFIX)}) "
            f"? variables.priorityClass.substring({len(names.CLASS_PREFIX)}) : ''"
        ),
        "pool": (
            "variables.label != '' ? variables.label : variables.classPool != '' ? variables.classPool "
            f": {DEFAULT_POOL}"
        ),
        "allowed": "variables.pool in variables.granted",
        "own": "variables.pools[variables.pool]",
    }


def rule(group: str, resource: str, *operations: str) -> Object:
    return {
        "apiGroups": [group],
        "apiVersions": ["*" if group else "v1"],
        "operations": operations,
        "resources": [resource],
    }


def policy(
    version: str,
    kind: str,
    name: str,
    match: str | Sequence[Object],
    variables: Mapping[str, str],
    spec: Object,
    teams: bool = True,
) -> list[Object]:
    """A policy and its binding, for the teams' namespaces or for all the others.

    `match` is an operation on pods, or resource rules.
    """
    metadata = {"name": name, "labels": {names.PART: names.PART_VALUE}}
    namespaces = {"matchExpressions": [{"key": names.TEAM, "operator": "Exists" if teams else "DoesNotExist"}]}
    rules = [rule("", "pods", match)] if isinstance(match, str) else match
    body = {
        "failurePolicy": "Fail",
        "matchConstraints": {"namespaceSelector": namespaces, "resourceRules": rules},
        "variables": [{"name": key, "expression": expression} for key, expression in variables.items()],
        **spec,
    }
    binding = {"policyName": name, **({"validationActions": ["Deny"]} if "validations" in spec else {})}
    return [
        {"apiVersion": f"{ADMISSION}/{version}", "kind": kind, "metadata": metadata, "spec": body},
        {"apiVersion": f"{ADMISSION}/{version}", "kind": f"{kind}Binding", "metadata": metadata, "spec": binding},
    ]
