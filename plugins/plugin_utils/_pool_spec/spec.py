"""`accel_pools` and `accel_teams`, checked as far as they can be without a cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._errors import FleetError
from .._base import fields
from .._base.inputs import (
    DNS_LABEL,
    DNS_NAME,
    LABEL_VALUE,
    QUALIFIED_NAME,
    choice,
    flag,
    is_unset,
    sequence,
    suggestion,
    whole_number,
    words,
)
from .._kube.devices import BALANCED, mig_profiles, mig_tables
from .._kube.names import CLASS_PREFIX
from .._kube.record import QUARANTINE
from .selection import Selector

NODE_KEYS = ("select", "mig", "time_slices", "taint", "tolerate", "runtime_class", "rdma", "topology")
TEAM_KEYS = ("name", "pools", "default_pool", "users", "groups", "service_accounts", "open_to", "privileged")
SYSTEM_NAMESPACES = ("kube-", "openshift")
MAX_LEVELS = 15
ALL_NETWORKS = "all"
NAMESPACED = rf"{DNS_LABEL}/{DNS_NAME}"


@dataclass(frozen=True)
class PoolRdma:
    """What a GPU container gets. A field that is None is found in the cluster."""

    resource: str | None = None
    network: str | None = None  # Several have commas between them, as in Multus's annotation.
    count: int = 1
    # Found in the cluster, and never declared.
    further: tuple[str, ...] = ()  # More resources, once for each unit.
    nccl: Mapping[str, str] = field(default_factory=dict)
    shared_memory: bool = False

    @property
    def networks(self) -> list[str]:
        return self.network.split(",") if self.network else []

    @property
    def limits(self) -> dict[str, int]:
        units = Counter([self.resource, *self.further] if self.resource else [])
        return {name: number * self.count for name, number in units.items()}


@dataclass(frozen=True)
class Pool:
    name: str
    select: Selector | None = None
    borrows: str | None = None
    mig: str | None = None
    time_slices: int | None = None
    taint: bool = False
    tolerate: tuple[str, ...] = ()
    runtime_class: str | None = None
    rdma: PoolRdma | bool | None = None  # None: where every node has it
    topology: tuple[str, ...] | None = None  # None: the levels that every node has

    @property
    def division(self) -> str | None:
        """The value of its nodes' division label."""
        return f"mig-{self.mig}" if self.mig else f"slices-{self.time_slices}" if self.time_slices else None


@dataclass(frozen=True)
class Team:
    name: str
    quotas: Mapping[str, int | Mapping[str, int]]  # by pool: a number, or a number for each MIG profile
    default_pool: str | None = None
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    service_accounts: tuple[str, ...] = ()
    open_to: tuple[str, ...] | None = None
    privileged: bool = False


@dataclass(frozen=True)
class Sharing:
    pools: Mapping[str, Pool]
    teams: Mapping[str, Team]


def parse(pools: Any, teams: Any = None) -> Sharing:
    declared = _by_name("accel_pools", [_pool(at, one) for at, one in enumerate(sequence("accel_pools", pools))])
    for pool in declared.values():
        if pool.borrows and (lender := _known(f"Pool {pool.name} borrows", pool.borrows, declared)).borrows:
            raise FleetError(
                f"Pool {pool.name} borrows {lender.name}, which has no nodes of its own. Name a pool that has `select`."
            )
    members = [_team(at, one, declared) for at, one in enumerate(sequence("accel_teams", teams))]
    return Sharing(declared, _by_name("accel_teams", members))


def _by_name(variable: str, items: list[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for item in items:
        if named.setdefault(item.name, item) is not item:
            raise FleetError(f"{variable} names {item.name} twice. Merge the two entries or rename one.")
    return named


def _known(who: str, name: str, pools: Mapping[str, Pool]) -> Pool:
    if name not in pools:
        declared = ", ".join(pools) or "none"
        raise FleetError(f"{who} '{name}', which is not in accel_pools ({declared}).{suggestion(name, pools)}")
    return pools[name]


def _pool(index: int, entry: Any) -> Pool:
    given = fields.mapping(f"accel_pools[{index}]", entry, ("name", "borrows", *NODE_KEYS))
    name = fields.name(f"accel_pools[{index}].name", given.get("name"), 63 - len(CLASS_PREFIX))
    where = f"accel_pools[{name}]"
    if "borrows" in given:
        if extra := [key for key in NODE_KEYS if key in given]:
            raise FleetError(f"{where} borrows another pool's nodes as they are, so remove its {extra[0]}.")
        return Pool(name, borrows=str(given["borrows"]).strip())
    if "select" not in given:
        raise FleetError(f"{where} needs `select` ({{}} is every accelerator node) or `borrows`.")
    if "mig" in given and "time_slices" in given:
        raise FleetError(f"{where} has both mig and time_slices. Keep one.")

    select = Selector.parse(f"{where}.select", given["select"])
    slices, runtime_class = given.get("time_slices"), given.get("runtime_class")
    pool = Pool(
        name,
        select,
        mig=_mig(f"{where}.mig", given["mig"], select) if "mig" in given else None,
        time_slices=None if slices is None else whole_number(f"{where}.time_slices", slices, 2),
        taint=flag(f"{where}.taint", given.get("taint", False)),
        tolerate=taint_keys(f"{where}.tolerate", given.get("tolerate")),
        runtime_class=runtime_class and fields.shaped(f"{where}.runtime_class", runtime_class, DNS_NAME, "nvidia"),
        rdma=_rdma(f"{where}.rdma", given.get("rdma", "auto")),
        topology=None if is_unset(given.get("topology")) else _levels(f"{where}.topology", given["topology"]),
    )
    check_vendors(pool, select.vendors)
    return pool


def check_vendors(pool: Pool, vendors: set[str]) -> None:
    if len(vendors) > 1:
        raise FleetError(
            f"Pool {pool.name} selects accelerators of {' and '.join(sorted(vendors))}, but a pod can ask for only one "
            "kind. Add `vendor` to its select, and declare a pool for each."
        )
    if vendors - {"nvidia"} and pool.division:
        raise FleetError(f"Pool {pool.name} cannot be divided: only NVIDIA's GPUs have MIG and time-slicing.")
    if vendors - {"nvidia"} and pool.taint:
        raise FleetError(
            f"Pool {pool.name} cannot be tainted: only NVIDIA's operators tolerate a taint, so the device plugin "
            "would never return to its nodes. Remove `taint`."
        )


def taint_keys(where: str, value: Any) -> tuple[str, ...]:
    keys = tuple(fields.shaped(where, key, QUALIFIED_NAME, "dedicated") for key in fields.several(value))
    if quarantine := [key for key in keys if key.startswith(QUARANTINE)]:
        raise FleetError(f"{where} has {quarantine[0]}, which would send work to broken GPUs. Remove it.")
    return keys


def _levels(where: str, value: Any) -> tuple[str, ...]:
    """Node labels, widest first. The node itself is always the last level."""
    keys = (fields.shaped(where, key, QUALIFIED_NAME, "example.com/rack") for key in words(where, value))
    levels = tuple(key for key in dict.fromkeys(keys) if key != "kubernetes.io/hostname")
    if len(levels) > MAX_LEVELS:
        raise FleetError(f"{where} has {len(levels)} levels, but Kueue takes {MAX_LEVELS} above the node. Remove some.")
    return levels


def _mig(where: str, value: Any, select: Selector) -> str:
    profile = choice(where, str(value).strip().lower().removeprefix("all-"), [*mig_profiles(), BALANCED])
    for model in select.models:
        mig_layouts(where, profile, model, None)
    return profile


def mig_layouts(where: str, profile: str, model: str, memory: int | None) -> list[dict[str, int]]:
    """The instances on one such GPU. Several answers where they depend on a memory size that is not known."""
    tables = mig_tables(model, memory)
    card = f"the {model}" + (f" with {memory} GB" if memory else "")
    if not tables:
        raise FleetError(f"{where} is {profile}, but no MIG profile is known for {card}. Use time_slices instead.")
    if profile == BALANCED:
        return [table["balanced"] for table in tables]
    if layouts := [{profile: table["profiles"][profile]} for table in tables if profile in table["profiles"]]:
        return layouts
    offered = dict.fromkeys(name for table in tables for name in table["profiles"])
    raise FleetError(f"{where} is {profile}, but {card} has only: {', '.join(offered)}.")


def _rdma(where: str, value: Any) -> PoolRdma | bool | None:
    if not isinstance(value, Mapping):
        return None if str(value).strip().lower() == "auto" else flag(where, value) and PoolRdma()
    given = fields.mapping(where, value, ("resource", "network", "count"))
    resource, typed = given.get("resource"), words(f"{where}.network", given.get("network"))
    pattern = NAMESPACED if typed[1:] else f"none|{ALL_NETWORKS}|{NAMESPACED}"
    networks = [
        fields.shaped(f"{where}.network", word, pattern, "namespace/name, a list of such, all or none")
        for word in typed
    ]
    return PoolRdma(
        resource and fields.shaped(f"{where}.resource", resource, f"{DNS_NAME}/{LABEL_VALUE}", "rdma/ib"),
        ",".join(networks) or None,
        whole_number(f"{where}.count", given.get("count", 1), 1),
    )


def _team(index: int, entry: Any, pools: Mapping[str, Pool]) -> Team:
    given = fields.mapping(f"accel_teams[{index}]", entry, TEAM_KEYS)
    name = fields.name(f"accel_teams[{index}].name", given.get("name"))
    where = f"accel_teams[{name}]"
    if name == "default" or name.startswith(SYSTEM_NAMESPACES):
        raise FleetError(f"{where} would take over a namespace of the cluster's own. Choose another name.")
    if not isinstance(given.get("pools"), Mapping) or not given["pools"]:
        raise FleetError(f"{where}.pools must give a number of GPUs for each of its pools, such as {{production: 8}}.")

    quotas = {}
    for key, amount in sorted(fields.mapping(f"{where}.pools", given["pools"]).items()):
        pool = _known(f"Team {name} has a quota in", key, pools)
        quotas[key] = _quota(f"{where}.pools.{key}", amount, pools[pool.borrows or key])
    if "default_pool" not in given and len(quotas) > 1:
        raise FleetError(f"{where} has several pools, so it needs a default_pool: one of {', '.join(quotas)}.")
    default = str(given.get("default_pool", next(iter(quotas)))).strip()
    if default not in quotas:
        raise FleetError(
            f"{where}.default_pool is '{default}', but the team has a quota only in: {', '.join(quotas)}."
            f"{suggestion(default, quotas)}"
        )
    accounts = fields.several(given.get("service_accounts"))
    open_to = tuple(fields.name(f"{where}.open_to", one) for one in fields.several(given.get("open_to")))
    return Team(
        name,
        quotas,
        default,
        users=_members(f"{where}.users", given.get("users")),
        groups=_members(f"{where}.groups", given.get("groups")),
        service_accounts=tuple(
            fields.shaped(f"{where}.service_accounts", one, NAMESPACED, "ci/runner") for one in accounts
        ),
        open_to=None if is_unset(given.get("open_to")) else open_to,
        privileged=flag(f"{where}.privileged", given.get("privileged", False)),
    )


def _quota(where: str, amount: Any, pool: Pool) -> int | dict[str, int]:
    if not isinstance(amount, Mapping):
        return whole_number(where, amount)
    if not pool.mig:
        raise FleetError(f"{where} names MIG profiles, but pool {pool.name} has no `mig`. Give one number.")
    profiles = mig_profiles() if pool.mig == BALANCED else [pool.mig]
    return {choice(where, key, profiles): whole_number(f"{where}.{key}", one) for key, one in amount.items()}


def _members(where: str, value: Any) -> tuple[str, ...]:
    """A team's users or groups. Names are kept whole, since a directory's names hold commas and spaces."""
    members = fields.several(value)
    for member in members:
        if isinstance(member, bool) or not isinstance(member, str | int) or not str(member).strip():
            raise FleetError(f"{where} has '{member}', which is not a name. Write each name as text, in quotes.")
    return tuple(dict.fromkeys(str(member).strip() for member in members))
