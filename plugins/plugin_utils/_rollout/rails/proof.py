"""Choose whom each rail is tried against, and judge from what all hosts saw which host and rail is at fault."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Interface
from typing import Any, NamedTuple

from ....module_utils._engine.rails.live import name_of
from ....module_utils._engine.rails.proof import FULL, SILENT, SMALL, ProofRequest, ProofTarget, Sighting
from ....module_utils._resources import Rail, RailNetwork
from ..._base.phrases import abridged
from .claims import Claim


class End(NamedTuple):
    """One host's address on one rail."""

    host: str
    number: int
    address: str
    gateway: str | None

    @property
    def ip(self) -> str:
        return self.address.partition("/")[0]


@dataclass
class RailVerdict:
    faults: list[str] = field(default_factory=list)
    # Faults of the wire between hosts, which a change of the rails can cause. A dead link is none.
    broken_paths: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    caveat: str = ""


def ends_of(host: str, network: RailNetwork) -> list[End]:
    return [
        End(host, rail["number"], rail["address"], rail["gateway"]) for rail in network["rails"] if "address" in rail
    ]


def claimed_ends(claims: Iterable[Claim]) -> list[End]:
    return [
        End(claim.host, number, str(place.address), str(place.gateway) if place.gateway else None)
        for claim in claims
        for number, place in enumerate(claim.places)
    ]


class Wiring:
    """Who is on which rail. `unasked` are hosts outside this run, which may not have their addresses yet."""

    def __init__(self, ends: Iterable[End], unasked: Iterable[End] = ()) -> None:
        self._rings: list[dict[Any, list[End]]] = [defaultdict(list), defaultdict(list)]
        self.by_ip: dict[str, End] = {}
        for rings, some in zip(self._rings, (ends, unasked), strict=True):
            for end in sorted(some):
                rings[self._rail_of(end.number, end.address, end.gateway)].append(end)
                self.by_ip[end.ip] = end

    @staticmethod
    def _rail_of(number: int, address: str, gateway: str | None) -> tuple[int, Any]:
        """The key that all ends of one rail share. Routed subnets are taken for one fabric."""
        return number, None if gateway else IPv4Interface(address).network

    def peers(self, host: str, rail: Rail) -> list[End]:
        """Up to three others: the hosts before and after this one, and the one farthest from it."""
        key = self._rail_of(rail["number"], rail["address"], rail["gateway"])
        found: list[End] = []
        for rings in self._rings:
            others = [end for end in rings.get(key, ()) if end.host > host] + [
                end for end in rings.get(key, ()) if end.host < host
            ]
            found += [others[at] for at in (0, -1, len(others) // 2)] if others else []
        return list(dict.fromkeys(found))[:3]

    def request(self, host: str, network: RailNetwork) -> ProofRequest:
        near = {}
        for rail in network["rails"]:
            peers = [end.ip for end in self.peers(host, rail)] if "address" in rail else []
            near[rail["number"]] = list(dict.fromkeys([*peers, *filter(None, [rail.get("gateway")])]))
        everyone = {address for addresses in near.values() for address in addresses}
        targets: list[ProofTarget] = [
            {"rail": rail, "peers": near[rail["number"]], "strangers": sorted(everyone - set(near[rail["number"]]))}
            for rail in network["rails"]
        ]
        return {"targets": targets, "firmware": bool(network["lossless"])}


def judge(
    wiring: Wiring,
    networks: Mapping[str, RailNetwork],
    reports: Mapping[str, Mapping[str, Any]],
    vouched: Iterable[str] = (),
) -> dict[str, RailVerdict]:
    """A verdict for each host that has reported. `vouched` are other hosts that are known to have their addresses."""
    seen: dict[tuple[str, int], Sighting] = {
        (host, number): sighting
        for host, report in reports.items()
        for number, sighting in enumerate(report["sightings"])
    }
    court = _Court(wiring, seen, {*reports, *vouched})
    verdicts = {}
    for host, report in reports.items():
        verdict, unproven = RailVerdict(notes=_firmware_notes(report["firmware"])), []
        for rail in networks[host]["rails"]:
            sighting = seen[host, rail["number"]]
            if not sighting["link"]:
                verdict.faults.append(
                    f"{name_of(rail)} has no link. Check its cable, its transceivers and the switch port"
                )
            elif fault := court.fault(host, rail, networks[host]):
                verdict.faults.append(f"{name_of(rail)} {fault}")
                verdict.broken_paths.append(verdict.faults[-1])
            elif "address" in rail and (host, rail["number"]) not in court.sound:
                unproven.append(str(rail["number"]))
        if unproven:
            verdict.caveat = f"no peer to prove rail{'s' if unproven[1:] else ''} {', '.join(unproven)} against"
        verdicts[host] = verdict
    return verdicts


class _Court:
    """A rail that a full-sized frame has crossed, either way, is sound. A failure is blamed on the end that is not."""

    def __init__(self, wiring: Wiring, seen: Mapping[tuple[str, int], Sighting], present: set[str]) -> None:
        self.wiring, self.seen, self.present = wiring, seen, present
        self.sound: set[tuple[str, int]] = set()
        for key, sighting in seen.items():
            for address in (address for address, size in sighting["reached"].items() if size == FULL):
                self.sound |= {key, self._key(address)}

    def _key(self, address: str) -> tuple[str, int]:
        end = self.wiring.by_ip.get(address)
        return (end.host, end.number) if end else ("the gateway", -1)

    def _is_explained(self, address: str) -> bool:
        """Whether a peer's silence has a cause of its own."""
        key = self._key(address)
        theirs = self.seen.get(key)
        return key[0] not in self.present or bool(theirs and (not theirs["link"] or theirs["heard"]))

    def _names(self, addresses: Sequence[str]) -> str:
        return abridged([f"{self._key(address)[0]} ({address})" for address in addresses], 3, ", ")

    def fault(self, host: str, rail: Rail, network: RailNetwork) -> str | None:
        sighting = self.seen[host, rail["number"]]
        if sighting["twin"]:
            return f"shares its address {rail['address']} with the card {sighting['twin']}. Give one of them another"
        peers = {address: size for address, size in sighting["reached"].items() if address in self.wiring.by_ip}
        mtus = {address: theirs["mtu"] for address in peers if (theirs := self.seen.get(self._key(address)))}
        if other_mtu := [address for address, mtu in mtus.items() if mtu != sighting["mtu"]]:
            # Of the two kinds, the rarer is named.
            if 2 * len(other_mtu) > len(mtus):
                return (
                    f"has an MTU of {sighting['mtu']}, and {self._names(other_mtu[:1])} has {mtus[other_mtu[0]]}. Give "
                    "both the same"
                )
            peers = {address: size for address, size in peers.items() if address not in other_mtu}
        if (host, rail["number"]) in self.sound:
            # Both ends work, so what fails lies between them.
            peers = {address: size for address, size in peers.items() if self._key(address) in self.sound}
            where = "the links between the switches"
        elif sighting["heard"] and (other := self._rail_heard(sighting["heard"], network)) is not None:
            return (
                f"is cabled to the switch of rail {other}, where it hears {self._names(sighting['heard'])}. Move its "
                "cable, or swap the two"
            )
        else:
            where = "its switch port" + (
                "" if any(self._key(address) in self.sound for address in peers) else ", and at the other end"
            )
        if small := [address for address, size in peers.items() if size == SMALL]:
            outside = not any(self._key(address)[0] in self.present for address in small)
            return (
                f"carries small frames to {self._names(small)}, and none of {sighting['mtu']} bytes. "
                + (
                    "Those hosts are outside this run, and may lack that MTU. If they have it, raise"
                    if outside
                    else "Raise"
                )
                + f" the MTU of {where}"
            )
        if silent := [address for address, size in peers.items() if size != FULL and not self._is_explained(address)]:
            return (
                f"has a link, and gets no answer from {self._names(silent)}. Check the VLAN and the routes of {where}"
            )
        gateway = rail.get("gateway")
        if gateway and gateway not in self.wiring.by_ip and sighting["reached"].get(gateway) == SILENT:
            return f"gets no answer from its gateway {gateway}. Check the router and the VLAN of its switch port"
        return None

    def _rail_heard(self, heard: Sequence[str], network: RailNetwork) -> int | None:
        """The rail whose hosts or gateway have answered. A peer that is crossed itself can mislead, so most decide."""
        gateways = {rail.get("gateway"): rail["number"] for rail in network["rails"]}
        numbers = [self._key(address)[1] if address in self.wiring.by_ip else gateways[address] for address in heard]
        return max(numbers, key=numbers.count, default=None)


def _firmware_notes(firmware: Mapping[str, str]) -> list[str]:
    rails: dict[str, list[str]] = defaultdict(list)
    for number, text in firmware.items():
        rails[text].append(number)
    return [
        f"The firmware of rail {', '.join(numbers)}, which is never written: {text}." for text, numbers in rails.items()
    ]
