"""Which node is in which pool, and what a pod in that pool gets. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils._errors import FleetError
from .._base.nested import dig
from .._base.phrases import abridged
from .._kube import names
from .._kube.devices import BALANCED, MIG_PREFIX, SHARED, whole_resource
from .._kube.surroundings import Surroundings
from .._pool_spec.nodes import GpuNode
from .._pool_spec.spec import Pool, PoolRdma, Sharing, Team, check_vendors, mig_layouts
from .rdma import choose as choose_rdma

TAINT_KEY = "nvidia.com/gpu"
# A container's own /dev/shm has 64 MiB, too little for NCCL. This one may grow to the pod's memory limit.
SHM_VOLUME = {"name": "accel-shm", "emptyDir": {"medium": "Memory"}}
SHM_MOUNT = {"name": "accel-shm", "mountPath": "/dev/shm"}


@dataclass(frozen=True)
class Placed:
    """A pool as it stands in this cluster. One that borrows has its lender's `owner`, nodes and devices."""

    name: str
    owner: Pool
    nodes: Sequence[GpuNode]
    resources: tuple[str, ...]  # the first is what accel.fleet/gpu becomes
    rdma: PoolRdma | None = None

    @property
    def borrows(self) -> bool:
        return self.name != self.owner.name

    @property
    def tolerations(self) -> list[str]:
        """The tolerations that the pool's pods need. Clouds taint GPU nodes with the resource's name."""
        whole = [TAINT_KEY] if any(name.startswith("nvidia.com/") for name in self.resources) else []
        return list(dict.fromkeys([*whole, *self.resources, *self.owner.tolerate]))

    def for_policies(self, grace: int) -> dict[str, Any]:
        rdma = self.rdma or PoolRdma()
        return {
            "nodes": self.owner.name,
            "borrows": self.borrows,
            "grace": grace,
            "resource": self.resources[0] if self.resources else "",
            "resources": self.resources,
            "tolerations": self.tolerations,
            "runtimeClass": self.owner.runtime_class or "",
            "rdma": list(rdma.limits.items()),
            "network": rdma.network or "",
            "nccl": sorted(rdma.nccl.items()),
            "shm": rdma.shared_memory,
        }

    def pod(self) -> dict[str, Any]:
        """The spec that a one-GPU pod needs where nothing fills it in, but for its container's name and image."""
        rdma = self.rdma or PoolRdma()
        container: dict[str, Any] = {"resources": {"limits": {self.resources[0]: 1, **rdma.limits}}}
        if rdma.nccl:
            container["env"] = [{"name": name, "value": value} for name, value in rdma.nccl.items()]
        if rdma.shared_memory:
            container["volumeMounts"] = [SHM_MOUNT]
        spec = {
            "priorityClassName": names.class_of(self.name),
            "nodeSelector": {names.POOL: self.owner.name},
            "tolerations": [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in self.tolerations],
            **({"runtimeClassName": self.owner.runtime_class} if self.owner.runtime_class else {}),
            "containers": [container],
            **({"volumes": [SHM_VOLUME]} if rdma.shared_memory else {}),
        }
        network = self.rdma and self.rdma.network
        return {**({"metadata": {"annotations": {names.NETWORKS: network}}} if network else {}), "spec": spec}


@dataclass
class Layout:
    pools: dict[str, Placed] = field(default_factory=dict)
    pool_of: dict[str, Placed] = field(default_factory=dict)  # by node name
    notes: list[str] = field(default_factory=list)
    without_rdma: list[str] = field(default_factory=list)  # the notes that the closing table repeats

    def quota(self, team: Team, pool: str) -> dict[str, int]:
        """A team's quota in this pool, by resource. A plain number counts the pool's first resource."""
        amount, resources = team.quotas[pool], self.pools[pool].resources
        if not isinstance(amount, Mapping):
            return dict.fromkeys(resources[:1], amount)
        if len(resources) == 1:
            return {resources[0]: sum(amount.values())}
        for profile in amount:
            if resources and MIG_PREFIX + profile not in resources:
                offered = ", ".join(name.removeprefix(MIG_PREFIX) for name in resources)
                raise FleetError(
                    f"Team {team.name} has a quota of {profile} in pool {pool}, which has only: {offered}."
                )
        return {MIG_PREFIX + profile: count for profile, count in amount.items()}


def lay_out(sharing: Sharing, nodes: Sequence[GpuNode], around: Surroundings) -> Layout:
    owners = [pool for pool in sharing.pools.values() if pool.select]
    members: dict[str, list[GpuNode]] = {pool.name: [] for pool in owners}
    overlaps: dict[tuple[str, ...], list[str]] = {}
    for node in nodes:
        matched = tuple(pool.name for pool in owners if pool.select and pool.select.matches(node))
        if len(matched) > 1:
            overlaps.setdefault(matched, []).append(node.name)
        elif matched:
            members[matched[0]].append(node)
    if overlaps:
        cases = [f"{' and '.join(pools)} select {abridged(found, 3, ', ')}" for pools, found in overlaps.items()]
        raise FleetError(
            f"A node can be in one pool only, but {abridged(cases, 5)}. "
            "Narrow a select, or let one pool borrow the other's nodes."
        )

    layout = Layout()
    for pool in owners:
        own = members[pool.name]
        resources = _resources(pool, own, around)
        rdma, shortfall = choose_rdma(pool, own, around)
        if shortfall:
            layout.notes.append(shortfall)
            layout.without_rdma.append(shortfall)
        placed = Placed(pool.name, pool, own, resources, rdma)
        layout.pools[pool.name] = placed
        layout.pool_of.update((node.name, placed) for node in own)
        if not own:
            layout.notes.append(f"Pool {pool.name} has no nodes. The cluster has {_census(nodes)}.")
        if pool.time_slices:
            layout.notes.append(
                f"Pool {pool.name} has {pool.time_slices} slices to a GPU. Slices share the GPU's memory and faults."
            )
    for pool in sharing.pools.values():
        if pool.borrows:
            layout.pools[pool.name] = replace(layout.pools[pool.borrows], name=pool.name)
    return layout


def expected_offer(pool: Pool | None, node: GpuNode, around: Surroundings) -> dict[str, int | None]:
    """What the node's device plugin must offer once it is divided as `pool` says. None is any number but 0."""
    each: Mapping[str, int | None] = {whole_resource(node.vendor): 1}
    if pool and pool.time_slices:
        each = {SHARED: pool.time_slices}
    elif pool and pool.mig:
        where = f"accel_pools[{pool.name}].mig, for node {node.name},"
        first, *others = mig_layouts(where, pool.mig, node.model, node.memory_gb)
        if any(other.keys() != first.keys() for other in others):
            raise FleetError(f"{where} depends on the GPUs' memory, which GPU Feature Discovery has not labelled yet.")
        each = {
            _mig_resource(profile, around): count if all(other == first for other in others) else None
            for profile, count in first.items()
        }
    return {resource: count * node.gpus if count and node.gpus else None for resource, count in each.items()}


def _mig_resource(profile: str, around: Surroundings) -> str:
    return MIG_PREFIX + profile if around.mig_strategy == "mixed" else whole_resource("nvidia")


def _resources(pool: Pool, nodes: Sequence[GpuNode], around: Surroundings) -> tuple[str, ...]:
    vendors = {node.vendor for node in nodes} or (pool.select.vendors if pool.select else set())
    check_vendors(pool, vendors)
    if not pool.division:
        # The operator's own settings may divide nodes too, and their quota must cover that.
        offered = {name for node in nodes if names.DIVISION not in node.labels for name in node.offered}
        return tuple(sorted(offered or map(whole_resource, vendors)))
    if nodes:
        _check_operator(pool, around)
    if pool.time_slices:
        return (SHARED,)
    if not nodes:
        return () if pool.mig == BALANCED else (_mig_resource(str(pool.mig), around),)
    kinds = {tuple(expected_offer(pool, node, around)): node.name for node in nodes}
    if len(kinds) > 1:
        raise FleetError(
            f"Pool {pool.name} would have different MIG profiles on {' and '.join(kinds.values())}. "
            "Select one model and one memory_gb."
        )
    return next(iter(kinds))


def _check_operator(pool: Pool, around: Surroundings) -> None:
    remedy = "Run site.yml, whose GPU Operator stage sets it"
    if around.gpu_operator is None:
        raise FleetError(f"Pool {pool.name} is divided by the GPU Operator, which has no ClusterPolicy. {remedy} up.")
    if pool.time_slices and not around.plugin_config:
        raise FleetError(f"Pool {pool.name} is time-sliced, which needs the chart's devicePlugin.config. {remedy}.")
    if pool.mig and (around.mig_strategy == "none" or dig(around.gpu_operator, "migManager", "enabled") is False):
        raise FleetError(f"Pool {pool.name} uses MIG, which the GPU Operator has switched off. Enable its MIG manager.")
    if pool.mig == BALANCED and around.mig_strategy != "mixed":
        raise FleetError(
            f"Pool {pool.name} mixes MIG profiles, and under the GPU Operator's strategy `single` its nodes would "
            "offer nothing. Set the chart's mig.strategy to mixed, or give the pool one profile."
        )


def _census(nodes: Sequence[GpuNode]) -> str:
    kinds = Counter(f"{node.vendor} {node.model}" for node in nodes)
    return ", ".join(f"{count} with {kind}" for kind, count in sorted(kinds.items())) or "no accelerator node"
