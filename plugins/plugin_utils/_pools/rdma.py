"""What a pool's GPU pods get for RDMA: its nodes' rails, or else the resources and networks that the cluster has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._errors import FleetError
from .._base.inputs import suggestion
from .._base.waiting import abridged
from .._kube.devices import is_rdma
from .._kube.rails import is_rail
from .._kube.surroundings import Surroundings
from .._pool_spec.nodes import GpuNode
from .._pool_spec.spec import ALL_NETWORKS, Pool, Rdma


class _Unavailable(Exception):
    """Why the pool's pods can't have it."""


def choose(pool: Pool, nodes: Sequence[GpuNode], around: Surroundings) -> tuple[Rdma | None, str]:
    """What the pods get, and a sentence if that is less than the nodes have."""
    if pool.rdma is False or not nodes:
        return None, ""
    where = f"accel_pools[{pool.name}].rdma"
    wanted = pool.rdma if isinstance(pool.rdma, Rdma) else Rdma()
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
        if wanted.resource or wanted.network or not any(node.rails for node in working):
            return _offered(wanted, working, around, where), ""
        try:
            return _rails(wanted, working, around, where), ""
        except _Unavailable as lack:
            if pool.rdma:
                raise
            # What worked before the rails came is better than nothing.
            try:
                return _offered(
                    wanted, working, around, where
                ), f"Pods in pool {pool.name} do not get the rails: {lack}."
            except _Unavailable:
                raise lack from None
    except _Unavailable as problem:
        if pool.rdma:
            raise FleetError(f"Pool {pool.name} cannot have RDMA: {problem}.") from None
        has_it = any(node.rdma or set(node.devices) & set(around.networks.values()) for node in working)
        return None, f"Pods in pool {pool.name} get no RDMA: {problem}." if has_it else ""


def _rails(wanted: Rdma, nodes: Sequence[GpuNode], around: Surroundings, where: str) -> Rdma:
    if without := [node.name for node in nodes if not node.rails]:
        raise _Unavailable(
            f"{abridged(without, 3, ', ')} have none. Declare accel_rails for them, or narrow its select"
        )
    each = [node.rails for node in nodes if node.rails]
    kinds = {(rails.resources, rails.networks): node.name for node, rails in zip(nodes, each, strict=True)}
    if len(kinds) > 1:
        raise _Unavailable(
            f"the rails of {abridged(list(kinds.values()), 3, ' and ')} differ in their interfaces or subnets. Give "
            "each kind a pool"
        )
    resources, networks = next(iter(kinds))
    nccl = {key: value for key, value in each[0].nccl.items() if all(rails.nccl.get(key) == value for rails in each)}
    if not resources:
        return replace(_offered(wanted, nodes, around, where), nccl=nccl, shared_memory=True)
    lacking = [node.name for node in nodes if not set(resources) <= node.devices.keys()]
    if lacking or not set(networks) <= around.networks.keys():
        what = f"{abridged(lacking, 3, ', ')} do not offer them" if lacking else "their networks are missing"
        raise _Unavailable(f"{what}. Run the operators playbook, with the Network Operator")
    return Rdma(resources[0], ",".join(networks) or None, wanted.count, resources[1:], nccl, shared_memory=True)


def _offered(wanted: Rdma, nodes: Sequence[GpuNode], around: Surroundings, where: str) -> Rdma:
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
        named = sorted(
            name for name, needs in around.networks.items() if needs in common or name in around.shared_networks
        )
    shared = [name for name in common if name not in attached] if named[1:] else common
    default = wanted.resource or (shared[0] if len(shared) == 1 else None)
    needs = [wanted.resource or around.networks[name] or default for name in named] or [default]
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
                f"it could use any of the networks {', '.join(named)}. In {where}.network, list those that it takes, "
                "or write all"
            )
    return Rdma(first, ",".join(named) or None, wanted.count, tuple(further), shared_memory=len(named) > 1)
