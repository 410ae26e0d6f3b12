"""Refuse rail addresses that clash with each other, with the management network or with a cluster's."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from ....module_utils._errors import FleetError
from ....module_utils._facts.shapes import Facts
from ..._base.ledger import Ledger
from ..._base.nested import dig
from ..._base.task import Task
from ..._base.waiting import abridged
from ..._config.clusters import ClusterVariables
from ..._config.rails import RailSettings
from ..._kube.address_ranges import address_ranges
from ..._kube.client import Cluster, Target
from .claims import Claim, read_claims

_UNASKED = "If a host that this run has not asked has no rails, set accel_rails to false on it."


class Clash(NamedTuple):
    text: str
    remedy: str
    hosts: Sequence[str]


def refuse_clashes(task: Task, settings: RailSettings, facts: Facts) -> None:
    """For a module in a user's play. The first host that gets here looks for all."""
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
    if clusters:
        found += _pods(placed)
    for cluster in clusters if not found else ():
        found += _cluster(placed, cluster)
    if not found:
        return "", []
    hosts = list(dict.fromkeys(host for clash in found for host in clash.hosts))
    remedies = [clash.remedy for clash in found]
    if any(not claim.facts for claim in claims if claim.host in hosts):
        remedies.append(_UNASKED)
    texts = abridged(list(dict.fromkeys(clash.text for clash in found)), 4)
    return " ".join(
        filter(None, [f"The rails are refused, and nothing was changed. {texts}.", *dict.fromkeys(remedies)])
    ), hosts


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
    users = {place.address.network: claim.host for claim in claims for place in claim.places}
    ordered = sorted(users)
    for wide, narrow in itertools.pairwise(ordered):
        if wide.overlaps(narrow):
            yield Clash(
                f"{wide} of {users[wide]} overlaps {narrow} of {users[narrow]}",
                "Give hosts on one link the same subnet.",
                [users[wide], users[narrow]],
            )


def _management(claims: Sequence[Claim]) -> Iterator[Clash]:
    users = {place.address.network: claim.host for claim in claims for place in claim.places}
    lengths = {subnet.prefixlen for subnet in users}
    for claim in claims:
        for subnet in (IPv4Network((claim.management, length), strict=False) for length in lengths if claim.management):
            if subnet in users:
                text = f"{subnet} overlaps the management network, where {claim.host} is {claim.management}"
                yield Clash(text, "Give the rails subnets that are free.", [users[subnet]])


def _pods(claims: Sequence[Claim]) -> Iterator[Clash]:
    remedy = "Move or resize the pods' range with accel_rails.pods, give larger subnets, or set pods to false."
    ranges = {place.pods for claim in claims for place in claim.places if place.pods}
    for claim in claims:
        inside = (
            (place.address.ip, each)
            for place in claim.places
            for each in ranges
            if each[0] <= place.address.ip <= each[1]
        )
        if hit := next(inside, None):
            yield Clash(
                f"{claim.host} would have {hit[0]}, and {hit[1][0]} to {hit[1][1]} are the pods'", remedy, [claim.host]
            )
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
                yield Clash(text, remedy, [claim.host])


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


def _cluster(claims: Sequence[Claim], cluster: Cluster) -> Iterator[Clash]:
    users = {place.address.network: claim.host for claim in claims for place in claim.places}
    for what, taken in address_ranges(cluster):
        if subnet := next((subnet for subnet in users if subnet.overlaps(taken)), None):
            yield Clash(f"{subnet} overlaps {what}, {taken}", "Give the rails subnets that are free.", [users[subnet]])
