"""Ask a host what its rails are cabled to, and judge what it can see of the fabric."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterable, Sequence

from .._errors import FleetError
from .._facts.network import NET
from .._facts.ports import node_guid, read_port
from .._facts.rails import rails_of
from .._facts.shapes import Facts
from .._health.findings import DEGRADED, NOTE, UNKNOWN
from .._host import Host
from . import lldp
from .cables import Cable, HostFinding, Listing
from .ibnetdiscover import read_listing
from .judge import about, judge
from .rails import by_description

# A listing takes about 5 KB for a host with eight rails.
MOST_BYTES = 128 << 20
_SECONDS = 600
_INSTALL = (
    "InfiniBand needs ibnetdiscover and a fabric that answers it. Ethernet needs lldpd, and LLDP on the switches."
)
_SAVE = "Save the whole output of ibnetdiscover again, as it prints it."


def survey(host: Host, facts: Facts, name: str, capture: str | None, discover: bool) -> dict[str, Any]:
    """The result of accel_cabling. `name` is what the findings call this host."""
    own = [] if capture else _own_ports(host, facts, name)
    causes: list[str] = []
    if capture:
        listing = _saved(host, capture, name)
    else:
        listing = _discovered(host, [port for port in own if port.get("guid")], causes) if discover else Listing()
        _add_neighbours(host, [port for port in own if not port.get("guid")], causes)
        causes += [] if own else ["The host has no rails."]
    cables = join(own, listing.cables) if own else by_description(listing.cables)
    verdict = judge(cables, listing.trunks, whole=not listing.damage)
    seen = [cable for cable in cables if "switch" in cable]
    if listing.damage or not (seen or causes):
        causes.append(listing.damage or "No adapter is seen on any switch.")
    action = _SAVE if capture else _INSTALL
    found = verdict.findings + [_not_known(UNKNOWN, cause, action, name) for cause in causes]
    doubts = [f"Crossed cables can't be told: {why}." for why in sorted(set(verdict.unjudged.values()))]
    found += [_not_known(NOTE, doubt, "None.") for doubt in doubts]
    if aside := sorted(
        {each["host"] for each in cables} - {each["host"] for each in cables if each["rail"] is not None}
    ):
        summary = "Some hosts have other ports than most, and are not judged"
        found.append(about("", "cabling", NOTE, summary, ", ".join(aside), "None, if they are storage or managers."))
    nameless = [cable for cable in listing.cables if not cable["host"]]
    if nameless and not own:
        found.append(_unattributed(nameless))
    faulty = any(item["severity"] == DEGRADED for item in found)
    doubtful = verdict.unjudged or any(item["severity"] == UNKNOWN for item in found)
    return {
        "status": "faulty" if faulty else "unknown" if doubtful else "sound",
        "findings": found,
        "groups": verdict.groups,
        "ports": own,
        "links": listing.cables if capture or discover else [],
        "trunks": listing.trunks,
        "switches": listing.switches,
        "damage": listing.damage,
        "causes": causes + doubts,
    }


def join(own: Sequence[Cable], listed: Iterable[Cable]) -> list[Cable]:
    """Find hosts' own InfiniBand ports in a listing by their GUIDs, since descriptions can't be trusted.

    Other hosts' ports get the rail of ours that are described like them, and so take part in the vote.
    """
    by_guid = {(cable["guid"], cable["port"].rpartition(":")[2]): cable for cable in listed}
    joined: list[Cable] = []
    rails, aliases = {}, set()
    for port in own:
        cable = by_guid.pop((port.get("guid", ""), port["port"].rpartition(":")[2]), None)
        if cable:
            rails[cable["port"]] = port["rail"]
            aliases.add(cable["host"])
        joined.append({**port, **cable, "host": port["host"], "port": port["port"]} if cable else port)
    aliases.update(["", *(port["host"] for port in own)])
    others = [cable for cable in by_guid.values() if cable["host"] not in aliases and cable["port"] in rails]
    # A manager or a storage server has few such ports.
    sizes, usual = Counter(cable["host"] for cable in others), len(set(rails.values()))
    return joined + [{**cable, "rail": rails[cable["port"]]} for cable in others if sizes[cable["host"]] * 2 > usual]


def _not_known(severity: str, cause: str, action: str, host: str = "") -> HostFinding:
    return about(host, "cabling", severity, "The cabling is not known", cause, action)


def _unattributed(cables: list[Cable]) -> HostFinding:
    evidence = ", ".join(sorted({cable["description"] for cable in cables}))
    action = "The playbook accept finds them by their GUIDs."
    return about("", "cabling", NOTE, f"Adapters with no host name of their own: {len(cables)}", evidence, action)


def _own_ports(host: Host, facts: Facts, name: str) -> list[Cable]:
    """The host's rails. An Ethernet one has its interface as its description, and no GUID. EFA has no cables."""
    ports: list[Cable] = []
    for rail in rails_of(facts):
        if rail["link_layer"] not in ("infiniband", "ethernet") or not rail["device"]:
            continue
        state = read_port(host, rail["device"], rail["port"])
        port: Cable = {"host": name, "port": f"{rail['device']}:{rail['port']}", "rail": rail["rail"]}
        port["up"] = state["state"] != "down"
        if rail["link_layer"] == "infiniband":
            port["guid"] = node_guid(host, rail["device"]) or "unknown"
        else:
            mtu = host.value(f"{NET}/{rail['interface']}/mtu")
            port["description"], port["mtu"] = rail["interface"] or "", int(mtu) if mtu.isdigit() else None
            port["gbps"], port["link"] = state["rate_gbps"], f"{state['rate_gbps']} Gb/s"
        ports.append(port)
    return ports


def _add_neighbours(host: Host, ports: list[Cable], causes: list[str]) -> None:
    if not ports:
        return
    if not host.live or not host.which(lldp.COMMAND[0]):
        causes.append("lldpctl is not installed.")
        return
    output = host.run(lldp.COMMAND)
    listing = lldp.read_neighbours(output.out) if output.ok else Listing(damage=f"lldpctl failed: {output.reason}")
    neighbours = {cable["port"]: cable for cable in listing.cables}
    for port in (each for each in ports if each["description"] in neighbours and each["up"]):
        port.update({**neighbours[port["description"]], "port": port["port"]})
    if not any("switch" in port for port in ports):
        causes.append(listing.damage or "No rail has an LLDP neighbour.")


def _discovered(host: Host, ports: list[Cable], causes: list[str]) -> Listing:
    """Ask from each port that no earlier answer has shown, since rails may be fabrics of their own."""
    whole = Listing()
    seen: set[str] = set()
    if ports and not (host.live and host.which("ibnetdiscover")):
        causes.append("ibnetdiscover is not installed.")
        return whole
    for port in (each for each in ports if each["up"]):
        if port["guid"] in seen:
            continue
        device, _colon, number = port["port"].rpartition(":")
        output = host.run(["ibnetdiscover", "-C", device, "-P", number], _SECONDS, most_bytes=MOST_BYTES)
        if not output.ok:
            causes.append(f"ibnetdiscover failed on {port['port']}: {output.reason}")
            break
        part = read_listing(output.out)
        seen.update(cable["guid"] for cable in part.cables)
        whole.cables += part.cables
        whole.trunks += part.trunks
        whole.switches.update(part.switches)
        whole.damage = whole.damage or part.damage
    return whole


def _saved(host: Host, path: str, name: str) -> Listing:
    """A saved listing of ibnetdiscover, or of lldpctl."""
    data = host.read_bytes(path, MOST_BYTES)
    if data is None:
        raise FleetError(f"The capture {path} does not exist on the host. Save one with `ibnetdiscover > {path}`.")
    text = data.decode("utf-8-sig", "replace")
    if "\0" in text:
        raise FleetError(f"The capture {path} is not UTF-8 text. It may be UTF-16, or compressed. Save it as UTF-8.")
    if not text.lstrip().startswith("{"):
        return read_listing(text)
    listing = lldp.read_neighbours(text)
    for cable in listing.cables:
        cable["host"] = name
    return listing
