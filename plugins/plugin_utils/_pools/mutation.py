"""The MutatingAdmissionPolicy that turns a plain pod into one for its pool."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._hardware.vendors import VENDORS
from .._config.nccl import SOCKET
from .._kube import names, queueing
from .._kube.objects import Object
from .._kube.surroundings import MUTATING_POLICY
from . import cel
from .cel import CONTAINER_LISTS, add, literal, pointer, when
from .layout import SHM_MOUNT, SHM_VOLUME
from .objects import NO_POOL

NAME = "accel-fleet-pools"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def mutating_policy(
    version: str, pools: Mapping[str, Mapping[str, Any]], spare_nodes: bool, revision: str, queued: bool
) -> list[Object]:
    """The admission policy that completes a team's pods.

    `spare_nodes` says that CPU pods have somewhere to go outside the pools.
    """
    placed = "variables.gpu && variables.allowed && variables.own.resource != ''"
    # Kueue does not see a pod's affinity, and may choose a node that breaks it.
    kueue_places = f"object.metadata.?annotations[?{literal(queueing.REQUIRED)}].hasValue()"
    steps = [
        ("true", _hide_devices()),
        ("!variables.gpu", _avoid_pools(spare_nodes)),
        (placed, _join_pool()),
        (placed, _real_resource()),
        (f"{placed} && !{kueue_places}" if queued else placed, _affinity()),
        (f"{placed} && size(variables.own.rdma) > 0", _rdma(pools)),
        (f"{placed} && size(variables.own.nccl) > 0", _nccl(pools)),
        (f"{placed} && variables.own.shm && !object.spec.?hostIPC.orValue(false)", _shared_memory()),
    ]
    probe = add(pointer("metadata", "annotations", names.PROBE), literal(revision))
    steps.append((f"{cel.PROBED}.orValue('') == {literal('mutate ' + revision)}", [probe]))
    return cel.policy(version, MUTATING_POLICY, NAME, "CREATE", cel.team_variables(pools), cel.steps(steps))


def _present(path: str) -> str:
    return "object" + path.replace("/", ".?") + ".hasValue()"


def _ensure(path: str, empty: str) -> list[str]:
    """Create the map or list at `path`, and each map above it, where it is missing."""
    keys = path.split("/")[1:]
    paths = ["/" + "/".join(keys[:depth]) for depth in range(2, len(keys) + 1)]
    return [when(f"!{_present(one)}", add(one, empty if one == path else "{}")) for one in paths]


def _each(field: str, condition: str, tail: str, operation: str) -> str:
    """One patch for each container `c` that meets the condition. `$at` in `operation` is the container's path."""
    at = f"'/spec/{field}/' + string(i)"
    patch = f"JSONPatch{{path: {at} + {tail}, {operation.replace('$at', at)}}}"
    return f"object.spec.?{field}.orValue([]).transformList(i, c, {condition}, {patch})"


def _hide_devices() -> list[str]:
    """Patches that keep GPUs from containers that ask for none.

    CUDA images ask for every GPU through their environment, and the pod's own value overrides the image's.
    """
    variable = VENDORS["nvidia"].visible_devices
    entry = literal({"name": variable, "value": "void"})
    exposed = f"size({cel.gpu_names('c')}) == 0 && !c.?env.orValue([]).exists(e, e.name == {literal(variable)})"
    tail, operation = (
        "(has(c.env) ? '/env/-' : '/env')",
        f"op: 'add', value: has(c.env) ? dyn({entry}) : dyn([{entry}])",
    )
    return [_each(field, exposed, tail, operation) for field in CONTAINER_LISTS]


def _avoid_pools(spare_nodes: bool) -> list[str]:
    outside = {"key": names.POOL, "operator": "DoesNotExist"}
    term = {"matchExpressions": [outside]}
    if not spare_nodes:
        path = f"/spec/affinity/nodeAffinity/{PREFERRED}"
        return [*_ensure(path, "[]"), add(f"{path}/-", literal({"weight": 100, "preference": term}))]
    # A node must meet any one term, so each of the user's terms gains the condition.
    path = f"/spec/affinity/nodeAffinity/{REQUIRED}"
    each_term = (
        f"object.spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms.transformList(i, t, JSONPatch{{op: 'add', "
        f"path: '{path}/nodeSelectorTerms/' + string(i) + '/matchExpressions' + (has(t.matchExpressions) ? '/-' : ''), "
        f"value: has(t.matchExpressions) ? dyn({literal(outside)}) : dyn({literal([outside])})}})"
    )
    first_term = add(path, literal({"nodeSelectorTerms": [term]}))
    return [*_ensure("/spec/affinity/nodeAffinity", "{}"), when(_present(path), each_term, first_term)]


def _join_pool() -> list[str]:
    """Patches that send a pod to its pool.

    What the pod says of another pool is left in place, for validation to refuse by name.
    """
    class_name = f"{literal(names.CLASS_PREFIX)} + variables.pool"
    # The built-in plugins run again afterwards, and refuse a priority that they worked out for the earlier class.
    stale = [
        when(_present(path), f"[JSONPatch{{op: 'remove', path: '{path}'}}]")
        for path in ("/spec/priority", "/spec/preemptionPolicy")
    ]
    toleration = literal({"key": "$key", "operator": "Exists", "effect": "NoSchedule"}, key="k")
    grace = "object.spec.?terminationGracePeriodSeconds.orValue(0)"
    return [
        when("variables.classPool == ''", " + ".join([add("/spec/priorityClassName", class_name), *stale])),
        *_ensure("/metadata/labels", "{}"),
        add(pointer("metadata", "labels", names.POOL), "variables.pool"),
        *_ensure("/spec/nodeSelector", "{}"),
        when(
            f"!object.spec.?nodeSelector[?{literal(names.POOL)}].hasValue()",
            add(pointer("spec", "nodeSelector", names.POOL), "variables.own.nodes"),
        ),
        *_ensure("/spec/tolerations", "[]"),
        "variables.own.tolerations.filter(k, !object.spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') == k))"
        f".map(k, JSONPatch{{op: 'add', path: '/spec/tolerations/-', value: {toleration}}})",
        when(
            "variables.own.runtimeClass != '' && !has(object.spec.runtimeClassName)",
            add("/spec/runtimeClassName", "variables.own.runtimeClass"),
        ),
        when(
            f"variables.own.borrows && {grace} > variables.own.grace",
            add("/spec/terminationGracePeriodSeconds", "variables.own.grace"),
        ),
    ]


def _real_resource() -> list[str]:
    """Patches that turn the generic GPU resource into the pool's own.

    A container with both names is left alone, since `move` would overwrite the real one.
    """
    any_gpu = literal(names.ANY_GPU)
    alone = f"{cel.gpu_names('c')} == [{any_gpu}]"
    return [
        _each(
            field,
            f"{alone} && c.resources.?{part}[?{any_gpu}].hasValue()",
            f"'/resources/{part}/' + jsonpatch.escapeKey(string(variables.own.resource))",
            f"op: 'move', from: $at + '{pointer('resources', part, names.ANY_GPU)}'",
        )
        for field in CONTAINER_LISTS
        for part in ("limits", "requests")
    ]


def _affinity() -> list[str]:
    group = f"object.metadata.labels[{literal(names.SAME_DOMAIN)}]"
    together = {"topologyKey": names.NVLINK_DOMAIN, "labelSelector": {"matchLabels": {names.SAME_DOMAIN: "$group"}}}
    beside_others = {
        "topologyKey": "kubernetes.io/hostname",
        "namespaceSelector": {},
        "labelSelector": {"matchExpressions": [{"key": names.POOL, "operator": "Exists"}]},
    }
    # Any constraint displaces the scheduler's default ones, which spread a Deployment's pods.
    # This one selects no pod. So would one without a selector, but the API server warns of that.
    no_spread = {
        "maxSkew": 1,
        "topologyKey": names.POOL,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {names.POOL: NO_POOL}},
    }
    required, preferred = (f"/spec/affinity/podAffinity/{part}" for part in (REQUIRED, PREFERRED))
    one_domain = [*_ensure(required, "[]"), add(f"{required}/-", literal(together, group=group))]
    pack = [
        *_ensure(preferred, "[]"),
        add(f"{preferred}/-", literal({"weight": 100, "podAffinityTerm": beside_others})),
    ]
    spread = "/spec/topologySpreadConstraints"
    return [
        when(f"{literal(names.SAME_DOMAIN)} in object.metadata.labels", " + ".join(one_domain), " + ".join(pack)),
        when(f"!{_present(spread)}", add(spread, literal([no_spread]))),
    ]


def _for_each_pair(
    pools: Mapping[str, Mapping[str, Any]], key: str, condition: str, tail: str, operation: str
) -> list[str]:
    """Patches of the GPU containers for each pair in a list of the pool's, where `$name` and `$value` are its halves.

    CEL has no way to join the lists of a nested loop, so the outer one is unrolled.
    """
    found = []
    for at in range(max((len(pool[key]) for pool in pools.values()), default=0)):
        name, value = (f"string(variables.own.{key}[{at}][{half}])" for half in (0, 1))
        patches = _each("containers", f"size({cel.gpu_names('c')}) > 0 && {condition}", tail, operation)
        found.append(when(f"size(variables.own.{key}) > {at}", patches.replace("$name", name).replace("$value", value)))
    return found


def _rdma(pools: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Patches that give GPU containers the pool's RDMA resources, and the pod its networks.

    Only the limits are added: the requests follow from them. A pod on the host's network has the host's interfaces.
    A pod that names networks keeps them. It gains a pool's several, unless it names one of those or writes JSON.
    """
    tail = "'/resources/limits/' + jsonpatch.escapeKey($name)"
    own = f"object.metadata.?annotations[?{literal(names.NETWORKS)}]"
    networks, path = "string(variables.own.network)", pointer("metadata", "annotations", names.NETWORKS)
    several, text = f"{networks}.contains(',')", f"string({own}.value())"
    adds_to = (
        f"{several} && {text}.trim() != '' && !{text}.contains('[') "
        f"&& !{text}.split(',').exists(n, n.trim().split('@')[0] in {networks}.split(','))"
    )
    return [
        *_for_each_pair(pools, "rdma", "!($name in c.resources.limits)", tail, "op: 'add', value: $value"),
        when(
            f"variables.own.network != '' && !({several} && object.spec.?hostNetwork.orValue(false))",
            when(
                f"{own}.hasValue()",
                when(adds_to, add(path, f"{text} + ',' + {networks}")),
                " + ".join([*_ensure("/metadata/annotations", "{}"), add(path, networks)]),
            ),
        ),
    ]


def _nccl(pools: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Patches that give GPU containers NCCL's settings. A container's own value stays."""
    pod_only = f"($name != {literal(SOCKET)} || !object.spec.?hostNetwork.orValue(false))"
    unset = "!c.?env.orValue([]).exists(e, e.name == $name)"
    # The kubelet expands $(NAME) in a value, and takes $$ for one dollar sign.
    operation = "op: 'add', value: {'name': $name, 'value': $value.replace('$', '$$')}"
    return [
        _each("containers", f"size({cel.gpu_names('c')}) > 0 && !has(c.env)", "'/env'", "op: 'add', value: []"),
        *_for_each_pair(pools, "nccl", f"{pod_only} && {unset}", "'/env/-'", operation),
    ]


def _shared_memory() -> list[str]:
    """Patches that give a /dev/shm to each GPU container that mounts none."""
    mounted = "c.?volumeMounts.orValue([]).exists(m, m.mountPath in ['/dev/shm', '/dev/shm/'])"
    lacks = f"size({cel.gpu_names('c')}) > 0 && !{mounted}"
    mount = literal(SHM_MOUNT)
    has_volume = f"object.spec.?volumes.orValue([]).exists(v, v.name == {literal(SHM_VOLUME['name'])})"
    tail = "(has(c.volumeMounts) ? '/volumeMounts/-' : '/volumeMounts')"
    volume = " + ".join([*_ensure("/spec/volumes", "[]"), add("/spec/volumes/-", literal(SHM_VOLUME))])
    return [
        when(f"object.spec.containers.exists(c, {lacks}) && !{has_volume}", volume),
        _each("containers", lacks, tail, f"op: 'add', value: has(c.volumeMounts) ? dyn({mount}) : dyn([{mount}])"),
    ]
