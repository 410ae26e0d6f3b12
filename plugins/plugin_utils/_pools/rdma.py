"""What a pool's GPU pods get for RDMA: its nodes' rails, or else the resources and networks that the cluster has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._errors import FleetError
from .._base.inputs import suggestion
from .._base.phrases import abridged
from .._kube.devices import is_rdma
from .._kube.rails import NAMESPACE, PodRails, is_rail
from .._kube.surroundings import Surroundings
from .._pool_spec.nodes import GpuNode
from .._pool_spec.spec import ALL_NETWORKS, Pool, PoolRdma


class _Unavailable(Exception):
    """The pool's pods can't have RDMA. The message says why."""


def choose(pool: Pool, nodes: Sequence[GpuNode], around: Surroundings) -> tuple[PoolRdma | None, str]:
    """What the pods get, and a sentence if that is less than the nodes have."""
    if pool.rdma is False or not nodes:
        return None, ""
    where = f"accel_pools[{pool.name}].rdma"
    wanted = pool.rdma if isinstance(pool.rdma, PoolRdma) else PoolRdma()
    for network in wanted.networks:
        if network not in ("none", ALL_NETWORKS, *around.networks):
            raise FleetError(
                f"{where}.network is {network}, which is no NetworkAttachmentDefinition of this "
                f"cluster.{suggestion(network, around.networks)}"
            )
    # A node that offers no GPU yet, being new or down, must not take RDMA away from the whole pool.
    working = [node for node in nodes if node.offered and node.ready] or nodes
    try:
        if pool.rdma is None and pool.division:
            raise _Unavailable(f"its GPUs are divided. Set {where} to true or false")
        if not any(node.rails for node in working):
            return _offered(wanted, working, around, where), ""
        return _with_rails(pool, wanted, working, around, where)
    except _Unavailable as problem:
        if pool.rdma:
            raise FleetError(f"Pool {pool.name} cannot have RDMA: {problem}.") from None
        has_it = any(node.rdma or set(node.devices) & set(around.networks.values()) for node in working)
        return None, f"Pods in pool {pool.name} get no RDMA: {problem}." if has_it else ""


def _with_rails(
    pool: Pool, wanted: PoolRdma, nodes: Sequence[GpuNode], around: Surroundings, where: str
) -> tuple[PoolRdma, str]:
    """The rails come on top of what the pool would have without them, so that declaring them takes nothing away."""
    other, no_other = None, None
    try:
        other = _offered(wanted, nodes, around, where)
    except _Unavailable as problem:
        if wanted.resource or set(wanted.networks) - {"none", ALL_NETWORKS}:
            raise
        no_other = problem
    try:
        rails = _common_rails(nodes, around)
    except _Unavailable as lack:
        if other is None or (pool.rdma and not (wanted.resource or wanted.network)):
            raise
        return other, f"Pods in pool {pool.name} do not get the rails: {lack}."
    if not rails.resources:
        if other is None:
            raise no_other or _Unavailable()
        return replace(other, nccl=rails.nccl, shared_memory=True), ""
    # A resource for all cards is of use beside the rails' only to a further network, or where it is asked for.
    kept = other.limits if other and (other.network or wanted.resource) else {}
    first, *further = [
        *rails.resources,
        *(name for name, units in kept.items() for _unit in range(units) if name not in rails.resources),
    ]
    networks = (
        [] if wanted.network == "none" else list(dict.fromkeys([*(other.networks if other else []), *rails.networks]))
    )
    short = [f"{node.name} lacks {lacks}" for node in nodes for lacks in rails.resources if lacks not in node.devices]
    note = f"Pods in pool {pool.name} can't run where a rail is missing: {abridged(short, 3, ', ')}." if short else ""
    if no_other and not rails.networks and around.shared_networks:
        note = f"{note} Pods in pool {pool.name} get no network: {no_other}.".strip()
    return PoolRdma(first, ",".join(networks) or None, 1, tuple(further), rails.nccl, shared_memory=True), note


def _common_rails(nodes: Sequence[GpuNode], around: Surroundings) -> PodRails:
    """The rails that all these nodes have. A node that has lost a card does not count: the scheduler avoids it."""
    if without := [node.name for node in nodes if not node.rails]:
        raise _Unavailable(
            f"there are none on {abridged(without, 3, ', ')}. Declare accel_rails there, or narrow its select"
        )
    each = {node.name: node.rails for node in nodes if node.rails}
    served = {name: rails for name, rails in each.items() if not rails.awaited}
    if not served:
        raise _Unavailable(
            "the Network Operator does not serve them. See the operators' stage, or set accel_rails.pods to false"
        )
    kinds = {(rails.resources, rails.networks): name for name, rails in served.items()}
    if len(kinds) > 1:
        raise _Unavailable(
            f"the rails of {abridged(list(kinds.values()), 3, ' and ')} differ in their interfaces or subnets. Give "
            "each kind a pool"
        )
    resources, networks = next(iter(kinds))
    if not set(networks) <= around.networks.keys():
        raise _Unavailable("their networks are missing. Run the operators playbook")
    if not any(set(resources) <= node.devices.keys() for node in nodes):
        raise _Unavailable(
            "none of its nodes offers them all. Check the RDMA device plugin, and accel_rails.node_selector"
        )
    first, *others = (rails.nccl for rails in served.values())
    return PodRails(
        resources,
        networks,
        {key: value for key, value in first.items() if all(nccl.get(key) == value for nccl in others)},
    )


def _offered(wanted: PoolRdma, nodes: Sequence[GpuNode], around: Surroundings, where: str) -> PoolRdma:
    attached = set(around.networks.values())
    found = {
        name
        for node in nodes
        for name in node.devices
        if (is_rdma(name) and not is_rail(name)) or name in attached or name == wanted.resource
    }
    common = sorted(name for name in found if all(name in node.devices for node in nodes))
    named = [name for name in wanted.networks if name != "none"]
    if named == [ALL_NETWORKS]:
        # Those of other namespaces are their owners'.
        usable = (name for name, needs in around.networks.items() if needs in common or name in around.shared_networks)
        named = sorted(name for name in usable if name.startswith(f"{NAMESPACE}/"))
    shared = [name for name in common if name not in attached] if named[1:] else common
    default = wanted.resource or (shared[0] if len(shared) == 1 else None)
    needs = [(around.networks[name] if named[1:] or not wanted.resource else None) or default for name in named] or [
        default
    ]
    if None in needs and common:
        raise _Unavailable(f"its nodes offer {', '.join(common)}. Name one in {where}.resource")
    if not set(needs) <= found:
        resource = next(name for name in needs if name not in found)
        lacking = [node.name for node in nodes if not found or not found <= node.devices.keys() or resource]
        raise _Unavailable(
            f"{abridged(lacking, 3, ', ')} offer no {resource or 'RDMA device'}. Check the RDMA device plugin"
        )
    # Networks share a shared resource, and each takes a unit of any other.
    first, *further = (str(name) for at, name in enumerate(needs) if name in attached or name not in needs[:at])
    if not wanted.network:
        beside = around.shared_networks if first.startswith("rdma/") else ()
        named = sorted(name for name, resource in around.networks.items() if resource == first) or list(beside)
        if len(named) > 1:
            raise _Unavailable(
                f"it could use any of the networks {', '.join(named)}. In {where}.network, list those that it takes"
            )
    return PoolRdma(first, ",".join(named) or None, wanted.count, tuple(further), shared_memory=len(named) > 1)
