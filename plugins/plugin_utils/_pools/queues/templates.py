"""CEL that finds a workload's pod templates and its pool, whatever its kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._kube import names, queueing
from .. import cel
from ..cel import literal

TRAIN_JOB = "request.kind.kind == 'TrainJob'"
QUEUED = f"object.metadata.?labels[?{literal(queueing.QUEUE)}].hasValue()"
# Kueue does not count what these own.
OWNERS = ["Pod", "RayCluster", *(kind.kind for kind in queueing.WORKLOADS)]
OWNED_BY_WORK = f"o.?controller.orValue(false) && o.kind in {literal(OWNERS)}"


def rules(*operations: str) -> list[dict[str, Any]]:
    """The resource rules that match every kind of workload. A kind that the cluster lacks matches nothing."""
    return [cel.rule(kind.group, kind.resource, *operations) for kind in queueing.WORKLOADS]


def joined(*maps: str) -> str:
    """One map from several that share no key."""
    return f"[{', '.join(f'dyn({one})' for one in maps)}].transformMapEntry(_i, _map, _map)"


def overlaid(base: str, top: str, without: str = "[]") -> str:
    """The map `base` with the entries of `top`, and without the keys in the list `without`."""
    return joined(f"{base}.transformMapEntry(_k, _v, !(_k in {top}) && !(_k in {without}), {{_k: _v}})", top)


def marks(holder: str, part: str) -> str:
    """The labels or annotations of an object or a template."""
    return f"{holder}.?metadata.?{part}.orValue({{}})"


def gpus_of(resources: str) -> str:
    return f"{resources}.?limits.orValue({{}}).filter(g, {cel.is_gpu('g')} && string({resources}.limits[g]) != '0')"


def _each(path: str, tail: str) -> str:
    """The templates at `tail` in each item of the list or map at `path`, by their JSON pointers."""
    key = f"'/spec/{path}/' + string(k) + '/{tail}'"
    items = f"object.?spec.?{path.replace('/', '.?')}.orValue([])"
    value = f"item.?{tail.replace('/', '.?')}.orValue({{}})"
    return f"dyn({items}).transformMapEntry(k, item, {{{key}: {value}}})"


def _one(path: str) -> str:
    return f"{{'/spec/{path}': object.?spec.?{path.replace('/', '.?')}.orValue({{}})}}"


# A TrainJob has no template: it takes its pods from a runtime.
_TEMPLATES = {
    "Job": _one("template"),
    "JobSet": _each("replicatedJobs", "template/spec/template"),
    "MPIJob": _each("mpiReplicaSpecs", "template"),
    "PyTorchJob": _each("pytorchReplicaSpecs", "template"),
    "RayJob": joined(
        _one("rayClusterSpec/headGroupSpec/template"), _each("rayClusterSpec/workerGroupSpecs", "template")
    ),
}


def workload_variables(pools: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """The CEL variables of the policies on workloads.

    `templates` and `resources` hold those that ask for GPUs, by their JSON pointers. `askers` are the templates, or a
    TrainJob itself, whose labels say what is wanted. `named` has the pool of each.
    """
    by_kind = "".join(f"request.kind.kind == '{kind}' ? dyn({found}) : " for kind, found in _TEMPLATES.items())
    containers = [
        f"dyn(t.?spec.?{field}.orValue([])).transformMapEntry(i, c, "
        f"{{p + '/spec/{field}/' + string(i) + '/resources': c.?resources.orValue({{}})}})"
        for field in cel.CONTAINER_LISTS
    ]
    resources = (
        f"dyn({TRAIN_JOB} ? dyn({_one('trainer/resourcesPerNode')}) "
        f": dyn(variables.all.transformMapEntry(p, t, {joined(*containers)})))"
    )
    class_name = "t.?spec.?priorityClassName.orValue('')"
    label = f"{marks('t', 'labels')}[?{literal(names.POOL)}].orValue('')"
    shared = cel.team_variables(pools)
    return {
        "pools": shared["pools"],
        "granted": shared["granted"],
        "all": f"dyn({by_kind}dyn({{}}))",
        "resources": f"{resources}.transformMapEntry(p, r, size({gpus_of('r')}) > 0, {{p: r}})",
        "templates": (
            "variables.all.transformMapEntry(p, t, variables.resources.exists(r, r.startsWith(p + '/')), {p: t})"
        ),
        "gpu": "size(variables.resources) > 0",
        "askers": f"{TRAIN_JOB} ? dyn([object]) : dyn(variables.templates.transformList(p, t, t))",
        "named": (
            f"variables.askers.map(t, {label} != '' ? string({label}) "
            f": {class_name}.startsWith({literal(names.CLASS_PREFIX)}) "
            f"? {class_name}.substring({len(names.CLASS_PREFIX)}) : {cel.DEFAULT_POOL})"
        ),
        "pool": "variables.named[0]",
        "allowed": "variables.named.all(p, p == variables.pool) && variables.pool in variables.granted",
        "own": shared["own"],
    }
