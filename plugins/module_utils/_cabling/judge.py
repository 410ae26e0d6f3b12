"""Judge a fabric's cabling with no plan of it.

All the ports on a leaf should be of one rail, and hosts that share one leaf should share all. The minority is wrong.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Iterable, Iterator, Sequence, TypedDict

from .._health.findings import CABLE, DEGRADED, NOTE, UNKNOWN, finding
from .cables import Cable, HostFinding, Trunk
from .rails import most, rails_of_leaves, realign


class LeafGroup(TypedDict):
    """Hosts that share leaves. `name` can be a label's value. `leaves` are the switches' names, by rail."""

    name: str
    hosts: list[str]
    leaves: list[str]


@dataclass
class CablingVerdict:
    findings: list[HostFinding] = field(default_factory=list)
    groups: list[LeafGroup] = field(default_factory=list)
    # Why a host's cables could not be held against the others', for each such host.
    unjudged: dict[str, str] = field(default_factory=dict)


@dataclass
class _Group:
    """The hosts of one group of leaves, with their cables.

    `leaves` is the switch that each rail should be on, where the hosts' vote decides it.
    """

    hosts: dict[str, list[Cable]] = field(default_factory=dict)
    leaves: dict[int | None, str] = field(default_factory=dict)

    @property
    def plugged(self) -> list[Cable]:
        return [cable for own in self.hosts.values() for cable in own if "switch" in cable]


def judge(cables: Iterable[Cable], trunks: Sequence[Trunk] = (), whole: bool = True) -> CablingVerdict:
    """Find the faults in the cabling, and the groups of hosts that share leaves.

    Cables that are on no rail are left out. In a listing that is not `whole`, none counts as missing.
    """
    hosts: dict[str, list[Cable]] = defaultdict(list)
    for cable in cables:
        if cable.get("rail") is not None:
            hosts[cable["host"]].append(cable)
    groups = _groups(hosts)
    verdict = CablingVerdict(list(_slow_trunks(trunks)))
    for group in filter(_is_in_rails, groups):
        verdict.unjudged.update(dict.fromkeys(realign(group.hosts), "the hosts that share its leaves have more rails"))
    plugged = [cable for group in groups for cable in group.plugged]
    names = {cable["switch"]: cable["switch_name"] for cable in plugged}
    _vote(groups, plugged)
    in_rails = [group for group in groups if _is_in_rails(group)]
    verdict.findings += _misplaced(in_rails, names)
    in_use = {(bool(cable.get("guid")), cable["rail"]) for cable in plugged}
    slower = _slower_everywhere(plugged)
    for cable in slower:
        summary, action = f"{cable['port']} is slower than most ports, on all hosts", "None, if it is for storage."
        verdict.findings.append(about("", "cable-slow", NOTE, summary, cable["link"], action, cable["port"]))
    slow_rails = {cable["rail"] for cable in slower}
    for group in groups:
        verdict.findings += [
            *_slow(group, slow_rails),
            *_frames(group),
            *(_missing(group, in_use, names) if whole else ()),
        ]
        verdict.groups.append(_described(group, names))
        if len(group.hosts) == 1:
            verdict.unjudged.update(dict.fromkeys(group.hosts, "no other host shares its leaves"))
        elif not _is_in_rails(group):
            verdict.unjudged.update(dict.fromkeys(group.hosts, "the fabric is not built in rails"))
    verdict.groups.sort(key=lambda group: group["hosts"])
    return verdict


def group_of_hosts(groups: Iterable[LeafGroup]) -> dict[str, str]:
    """The name of each host's group."""
    return {host: group["name"] for group in groups for host in group["hosts"]}


def about(
    host: str, check: str, severity: str, summary: str, evidence: str, action: str, port: str = ""
) -> HostFinding:
    return {**finding(check, severity, summary, evidence, action, port), "host": host}


def place(cable: Cable) -> str:
    return f"port {cable['switch_port']} of {cable['switch_name']}"


def _groups(hosts: dict[str, list[Cable]]) -> list[_Group]:
    """Each set of leaves joins a more common one that has at least half of them, or founds a group."""
    alike: dict[frozenset[str], list[str]] = defaultdict(list)
    for host, own in hosts.items():
        if leaves := frozenset(cable["switch"] for cable in own if "switch" in cable):
            alike[leaves].append(host)
    groups: list[_Group] = []
    home: dict[str, int] = {}
    for leaves in sorted(alike, key=lambda each: (-len(alike[each]), -len(each), min(alike[each]))):
        shared = Counter(home[leaf] for leaf in sorted(leaves) if leaf in home).most_common(1)
        if shared and shared[0][1] * 2 >= len(leaves):
            number = shared[0][0]
        else:
            number = len(groups)
            groups.append(_Group())
        home.update({leaf: number for leaf in leaves if leaf not in home})
        groups[number].hosts.update({host: hosts[host] for host in alike[leaves]})
    return groups


def _vote(groups: list[_Group], plugged: list[Cable]) -> None:
    """Give each rail of each group the leaf that most of its hosts have. Of two such, one that is of that rail."""
    rail_of = rails_of_leaves(plugged)
    for group in groups:
        votes: dict[int | None, Counter[str]] = defaultdict(Counter)
        for cable in group.plugged:
            votes[cable["rail"]][cable["switch"]] += 1
        for rail, counts in votes.items():
            scores = {leaf: (count, rail_of.get(leaf) == rail) for leaf, count in counts.items()}
            best = max(scores.values())
            if list(scores.values()).count(best) == 1:
                group.leaves[rail] = max(scores, key=scores.__getitem__)


def _is_in_rails(group: _Group) -> bool:
    """Whether most of its hosts have several ports, each on a leaf of its own."""
    leaves = [[cable["switch"] for cable in own if "switch" in cable] for own in group.hosts.values()]
    return sum(1 < len(own) == len(set(own)) for own in leaves) * 2 >= len(leaves)


def _misplaced(groups: list[_Group], names: dict[str, str]) -> Iterator[HostFinding]:
    wrong: dict[tuple[str, str], list[Cable]] = defaultdict(list)
    chosen = {leaf for group in groups for leaf in group.leaves.values()}
    for group in groups:
        # A rail may have a second leaf that is all its own, as storage often has.
        spare: dict[str, list[int | None]] = defaultdict(list)
        for cable in (each for each in group.plugged if each["switch"] not in chosen):
            spare[cable["switch"]].append(cable["rail"])
        second = {leaf for leaf, rails in spare.items() if len(set(rails)) == 1 < len(rails)}
        for cable in (each for each in group.plugged if each["switch"] not in second):
            wanted = group.leaves.get(cable["rail"])
            if wanted is None:
                summary = f"The hosts disagree on the leaf of rail {cable['rail']}"
                action = "As many have it on one leaf as on another, so some are crossed. Compare with the plan."
                yield _on(cable, "cable-crossed", UNKNOWN, summary, f"It is on {place(cable)}", action)
            elif wanted != cable["switch"]:
                wrong[cable["switch"], wanted].append(cable)
    partners: dict[int, Cable] = {}
    # Two cables of one host are the likelier pair.
    for same_host in (True, False):
        for (actual, wanted), some in wrong.items():
            for cable in (each for each in some if id(each) not in partners):
                free = (each for each in wrong.get((wanted, actual), ()) if id(each) not in partners)
                if other := next((each for each in free if each["host"] == cable["host"] or not same_host), None):
                    partners[id(cable)], partners[id(other)] = other, cable
    for (_actual, wanted), some in wrong.items():
        for cable in some:
            evidence = f"It is on {place(cable)}, and its peers have rail {cable['rail']} on {names[wanted]}"
            if other := partners.get(id(cable)):
                one, two = sorted((cable, other), key=lambda each: (each["host"], each["rail"]))
                ends = f"{one['host']} {one['port']} and {two['host']} {two['port']}"
                action = f"Swap the cables of {ends}, or their other ends: {place(one)} and {place(two)}."
            else:
                action = f"Move its cable from {place(cable)} to {names[wanted]}."
            yield _on(cable, "cable-crossed", DEGRADED, f"{cable['port']} is on the wrong leaf", evidence, action)


def _missing(group: _Group, in_use: set[tuple[bool, int | None]], names: dict[str, str]) -> Iterator[HostFinding]:
    """A rail that no host of the fabric has a cable on is not meant to have one."""
    infiniband = bool(group.plugged[0].get("guid"))
    for cable in (each for own in group.hosts.values() for each in own):
        if "switch" in cable or (infiniband, cable["rail"]) not in in_use:
            continue
        if cable.get("up"):
            action = "Turn LLDP on at its switch port, and off in the card's firmware, or check its subnet manager."
            yield _on(cable, "cabling", NOTE, f"The switch of {cable['port']} is not known", "Its link is up", action)
            continue
        leaf = group.leaves.get(cable["rail"])
        if leaf and not cable.get("has_card", True):
            evidence = f"It has fewer rails than its peers, and none on {names[leaf]}"
            action = "Check that all its NICs and accelerators are on the bus, before you move any cable."
        elif leaf:
            evidence, action = f"Its peers have it on {names[leaf]}", f"Cable it to {names[leaf]}. {CABLE}"
        else:
            evidence = f"None of the {len(group.hosts)} hosts that share its leaves has it"
            action = "Check that the leaf of that rail is there, has power, and has its uplinks."
        yield _on(cable, "cable-missing", DEGRADED, f"Rail {cable['rail']} is missing", evidence, action)


def _slower_everywhere(plugged: list[Cable]) -> list[Cable]:
    """One cable of each port that is slower than usual on every host.

    Only a host can tell a rail from a storage port, and a listing can't.
    """
    if any("up" in cable for cable in plugged):
        return []
    usual = _usual_rate([(cable.get("gbps") or 0, cable.get("link", "")) for cable in plugged])[0]
    rails: dict[int | None, list[Cable]] = defaultdict(list)
    for cable in plugged:
        rails[cable["rail"]].append(cable)
    uniform = (own for own in rails.values() if len({cable.get("link") for cable in own}) == 1 < len(own))
    return [own[0] for own in uniform if (own[0].get("gbps") or usual) < usual]


def _slow(group: _Group, slow_rails: set[int | None]) -> Iterator[HostFinding]:
    rated = [cable for cable in group.plugged if cable.get("gbps")]
    usual = _usual_rate([(cable["gbps"] or 0, cable["link"]) for cable in rated])
    for cable in (each for each in rated if (each["gbps"] or 0) < usual[0] and each["rail"] not in slow_rails):
        evidence = f"It is on {place(cable)} at {cable['link']}, and its peers run at {usual[1]}"
        summary = f"The link of {cable['port']} is {_shortfall(cable['link'], usual[1])}"
        yield _on(cable, "cable-slow", DEGRADED, summary, evidence, CABLE)


def _slow_trunks(trunks: Sequence[Trunk]) -> Iterator[HostFinding]:
    """A link between switches is held to the other such links of both."""
    rates: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for trunk in trunks:
        for switch in trunk["switches"]:
            rates[switch].append((trunk["gbps"] or 0, trunk["link"]))
    usual = {switch: _usual_rate(own) for switch, own in rates.items() if len(own) > 1}
    for trunk in trunks:
        least = min((usual[switch] for switch in trunk["switches"] if switch in usual), default=(0, ""))
        if trunk["gbps"] and trunk["gbps"] < least[0]:
            ends = " and ".join(f"port {port} of {name}" for port, name in zip(trunk["ports"], trunk["names"]))
            evidence = f"The link between {ends} runs at {trunk['link']}, and their others at {least[1]}"
            summary = f"A link between switches is {_shortfall(trunk['link'], least[1])}"
            yield about("", "cable-slow", DEGRADED, summary, evidence, CABLE, trunk["names"][0])


def _usual_rate(rates: list[tuple[float, str]]) -> tuple[float, str]:
    """The most common rate, and of two such the higher: links train down, never up."""
    counts = Counter(rates)
    return max(counts, key=lambda rate: (counts[rate], rate), default=(0, ""))


def _shortfall(link: str, usual: str) -> str:
    return "narrow" if "x" in link and link.partition("x")[0] != usual.partition("x")[0] else "slow"


def _frames(group: _Group) -> Iterator[HostFinding]:
    usual = most(cable["mtu"] for cable in group.plugged if cable.get("mtu"))
    for cable in group.plugged:
        mtu, frame = cable.get("mtu"), cable.get("switch_mtu")
        if mtu and frame and frame < mtu:
            evidence = f"Its MTU is {mtu}, and {place(cable)} takes frames of {frame} bytes"
            action = f"Raise the MTU of {place(cable)} to {mtu} or more."
        elif mtu and usual and mtu != usual:
            evidence, action = f"Its MTU is {mtu}, and that of its peers {usual}", "Give all rails one in accel_rails."
        else:
            continue
        yield _on(cable, "cable-mtu", DEGRADED, f"The MTU of {cable['port']} does not fit", evidence, action)


def _described(group: _Group, names: dict[str, str]) -> LeafGroup:
    """A group goes by its first leaf, so that its name stays when hosts come and go."""
    by_rail = [group.leaves[rail] for rail in sorted(group.leaves, key=lambda rail: rail or 0)]
    leaves = list(dict.fromkeys(by_rail)) or sorted({cable["switch"] for cable in group.plugged})
    words = re.sub("[^a-z0-9]+", "-", re.sub(r"^MF0;|:[^:]*/U[0-9]+$", "", names[leaves[0]]).lower())[:48].strip("-")
    name = f"{words or 'leaf'}-{hashlib.sha256(leaves[0].encode()).hexdigest()[:6]}"
    return {"name": name, "hosts": sorted(group.hosts), "leaves": [names[leaf] for leaf in leaves]}


def _on(cable: Cable, check: str, severity: str, summary: str, evidence: str, action: str) -> HostFinding:
    return about(cable["host"], check, severity, summary, evidence, action, cable["port"])
