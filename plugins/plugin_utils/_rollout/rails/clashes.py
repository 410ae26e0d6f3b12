"""Refuse rail addresses that clash with each other, with the management network or with a cluster's."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import Any, NamedTuple

from ....module_utils._errors import FleetError
from ....module_utils._facts.shapes import Facts
from ..._base.ledger import Ledger
from ..._base.nested import dig
from ..._base.phrases import abridged
from ..._base.task import Task
from ..._config.clusters import ClusterVariables
from ..._config.rail_plan import lanes, pod_range
from ..._config.rails import RailSettings
from ..._kube.address_ranges import address_ranges
from ..._kube.client import Cluster, Target
from .claims import Claim, read_claims

_MOVE_PODS = "Move or resize the pods' range with accel_rails.pods, give larger subnets, or set pods to false."
_UNASKED = "If a host that this run has not asked has no rails, set accel_rails to false on it."


class Clash(NamedTuple):
    text: str
    remedy: str
    hosts: Sequence[str]


def refuse_clashes(task: Task, settings: RailSettings, facts: Facts) -> None:
    """Refuse addresses that clash, for a module in a user's play. The first host that gets here looks for all."""
    key = f"rail clashes {task.task_id} {task.batch[0]} {settings.rails}"
    if message := Ledger().once(key, lambda: find_clashes(task, settings, facts)[0]):
        raise FleetError(message)


def find_clashes(task: Task, settings: RailSettings, facts: Facts | None = None) -> tuple[str, list[str]]:
    """The refusal, which is empty if there is none, and the hosts that it concerns."""
    claims = read_claims(task, settings, facts)
    placed = [claim for claim in claims if claim.places]
    clusters = _clusters(task, placed)
    found = [Clash(f"{claim.host}: {claim.error.rstrip('.')}", "", [claim.host]) for claim in claims if claim.error]
    found += [*_duplicates(placed), *_subnets(placed), *_management(claims)]
    ranges = {place.pods for claim in placed for place in claim.places if place.pods and clusters}
    found += _among_pods(
        placed,
        ranges.union(
            *(
                _declared_ranges(task.variables_of(name).get)
                for name in task.group("accel_clusters")
                if "accel_rails" in task.raw_variables_of(name)
            )
        ),
    )
    if clusters:
        found += _room(placed)
    for cluster in clusters if not found else ():
        found += _cluster(_users(placed), cluster)
    hosts = list(dict.fromkeys(host for clash in found for host in clash.hosts))
    unasked = any(not claim.facts for claim in claims if claim.host in hosts)
    return _message(found, [_UNASKED] if unasked else []), hosts


def _message(found: Sequence[Clash], hints: Sequence[str]) -> str:
    texts = abridged(list(dict.fromkeys(clash.text for clash in found)), 4)
    remedies = dict.fromkeys(filter(None, [*(clash.remedy for clash in found), *hints]))
    return " ".join([f"The rails are refused, and nothing was changed. {texts}.", *remedies]) if found else ""


def _users(claims: Sequence[Claim]) -> dict[IPv4Network, str]:
    """A host for each subnet."""
    return {place.address.network: claim.host for claim in claims for place in claim.places}


def _duplicates(claims: Sequence[Claim]) -> Iterator[Clash]:
    holders: dict[IPv4Address, list[str]] = defaultdict(list)
    gateways = {place.gateway for claim in claims for place in claim.places if place.address.network.prefixlen < 31}
    for claim in claims:
        for place in claim.places:
            holders[place.address.ip].append(claim.host)
    # One host under two names has its addresses once.
    boots = {claim.host: claim.facts.get("boot_id") or claim.host for claim in claims}
    said = set()
    for address, hosts in holders.items():
        if len({boots[host] for host in hosts}) > 1 and tuple(hosts) not in said:
            said.add(tuple(hosts))
            yield Clash(
                f"{abridged(hosts, 4, ' and ')} would have the same address {address}",
                "Give each host its own accel_rail_host.",
                hosts,
            )
        if address in gateways:
            yield Clash(
                f"{hosts[0]} would have {address}, which is other hosts' gateway",
                "Give each host its own accel_rail_host.",
                hosts,
            )


def _subnets(claims: Sequence[Claim]) -> Iterator[Clash]:
    """Subnets that overlap and are not the same. Sorted, one that holds others comes right before them."""
    users = _users(claims)
    ordered = sorted(users)
    for wide, narrow in itertools.pairwise(ordered):
        if wide.overlaps(narrow):
            yield Clash(
                f"{wide} of {users[wide]} overlaps {narrow} of {users[narrow]}",
                "Give hosts on one link the same subnet.",
                [users[wide], users[narrow]],
            )


def _management(claims: Sequence[Claim]) -> Iterator[Clash]:
    users = _users(claims)
    lengths = {subnet.prefixlen for subnet in users}
    for claim in claims:
        for subnet in (IPv4Network((claim.management, length), strict=False) for length in lengths if claim.management):
            if subnet in users:
                text = f"{subnet} overlaps the management network, where {claim.host} is {claim.management}"
                yield Clash(text, "Give the rails subnets that are free.", [users[subnet]])


def refuse_for_cluster(task: Task, cluster: Cluster) -> None:
    """Refuse rails that clash with the ranges of a cluster whose nodes get them without SSH.

    Its run may plan no host, and so look at none.
    """
    ranges = _declared_ranges(task.variable)
    if not ranges:
        return
    settings = RailSettings(task.variable)
    hosts = set(task.group("accel_nodes"))
    found = list(_among_pods([claim for claim in read_claims(task, settings) if claim.host in hosts], ranges))
    subnets = dict.fromkeys(settings.rails.subnets if settings.rails else (), task.host)
    if message := _message([*found, *_cluster(subnets, cluster)], []):
        raise FleetError(message)


def _declared_ranges(lookup: Callable[[str], Any]) -> set[tuple[IPv4Address, IPv4Address]]:
    """The pods' ranges that a cluster's own declaration makes."""
    rails = RailSettings(lookup).rails
    if not (rails and rails.nics and rails.subnets):
        return set()
    return {pods for lane in lanes(rails, len(rails.nics)) if (pods := pod_range(rails, lane))}


def _among_pods(claims: Sequence[Claim], ranges: Collection[tuple[IPv4Address, IPv4Address]]) -> Iterator[Clash]:
    for claim in claims:
        for address in (place.address.ip for place in claim.places):
            if hit := next((each for each in ranges if each[0] <= address <= each[1]), None):
                yield Clash(
                    f"{claim.host} would have {address}, and {hit[0]} to {hit[1]} are the pods'",
                    _MOVE_PODS,
                    [claim.host],
                )
                break


def _room(claims: Sequence[Claim]) -> Iterator[Clash]:
    nodes = [
        claim for claim in claims if dig(claim.facts, "kubelet", "present") and claim.rails and claim.rails.subnets
    ]
    sharing = Counter(claim.places[0].address.network for claim in nodes)
    for claim in nodes:
        place = claim.places[0]
        if claim.rails and (pods := claim.rails.pods) and place.address.network in claim.rails.subnets:
            room = (int(place.pods[1]) - int(place.pods[0]) + 1) // pods.per_node if place.pods else 0
            if room < sharing[place.address.network]:
                text = (
                    f"the pods' range in {place.address.network} has room for {room} of "
                    f"{sharing[place.address.network]} nodes, at {pods.per_node} addresses each"
                )
                yield Clash(text, _MOVE_PODS, [claim.host])


def _clusters(task: Task, claims: Sequence[Claim]) -> list[Cluster]:
    """The clusters that hosts with rails are in. A host that was not asked may be in the one that it names."""
    found: dict[Target, Cluster] = {}
    for claim in claims:
        if claim.facts and not claim.facts["kubelet"]["present"]:
            continue
        variables = ClusterVariables(task.variable if claim.host == task.host else task.variables_of(claim.host).get)
        if (target := Target.of(variables)) and target not in found:
            found[target] = Cluster(target, check_mode=True).pinned(variables.cluster_id)
    return list(found.values())


def _cluster(users: Mapping[IPv4Network, str], cluster: Cluster) -> Iterator[Clash]:
    for what, taken in address_ranges(cluster):
        if subnet := next((subnet for subnet in users if subnet.overlaps(taken)), None):
            yield Clash(f"{subnet} overlaps {what}, {taken}", "Give the rails subnets that are free.", [users[subnet]])
