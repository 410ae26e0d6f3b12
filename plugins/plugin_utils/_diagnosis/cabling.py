"""Join what all hosts see of their cables into one verdict on the fabric."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._cabling.cables import Cable
from ...module_utils._cabling.judge import group_of_hosts, judge
from ...module_utils._cabling.survey import join
from ...module_utils._errors import FleetError
from .._base.ledger import Ledger
from .._base.task import Task

_MODULE = "accel.fleet.accel_cabling"
# A fabric that has refused this many hosts is not asked by the rest.
_MOST_REFUSALS = 3


def survey_host(task: Task, ledger: Ledger) -> None:
    """Keep the host's own ports. It also asks its InfiniBand fabric, unless another host's answer has shown them."""
    seen = task.call_module(_MODULE, {"discover": False})
    ports = [{**port, "host": task.host} for port in seen["ports"]]
    guids = [port["guid"] for port in ports if port.get("guid") and port["up"]]
    causes = seen["causes"]
    with ledger.lock("ibnetdiscover"):
        # The GUIDs are one text, since each host of thousands looks for its own.
        scans = ledger.read("listings", "") or {"guids": "", "hosts": [], "refusals": []}
        if not all(guid in scans["guids"] for guid in guids):
            if len(scans["refusals"]) < _MOST_REFUSALS:
                _discover(task, ledger, scans, guids)
            causes = [*causes, *scans["refusals"][-1:]]
    ledger.write("cables", task.host, {"ports": ports, "causes": causes})


def _discover(task: Task, ledger: Ledger, scans: dict[str, Any], guids: list[str]) -> None:
    try:
        seen = task.call_module(_MODULE, {})
    except FleetError as error:
        seen = {"links": [], "causes": [str(error)]}
    if seen["links"]:
        ledger.write("listings", task.host, {key: seen[key] for key in ("links", "trunks", "damage")})
        scans["guids"] += " ".join(["", *guids, *(link["guid"] for link in seen["links"])])
        scans["hosts"].append(task.host)
    else:
        scans["refusals"].append(seen["causes"][0])
    ledger.write("listings", "", scans)


def judge_fabric(ledger: Ledger, hosts: list[str], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The content of cabling.json. `earlier` is the saved one, whose other hosts stay in it, and vote."""
    seen = {name: each for name in hosts if (each := ledger.read("cables", name))}
    listings = [ledger.read("listings", name) for name in (ledger.read("listings", "") or {}).get("hosts", [])]
    own: list[Cable] = [port for each in seen.values() for port in each["ports"]]
    links = [link for listing in listings for link in listing["links"]]
    listed = {link["guid"] for link in links}
    others = [cable for cable in earlier.get("cables", []) if cable["host"] not in seen]
    # What the fabric says of those now is better than what it said then.
    own += [_unplugged(cable) if cable.get("guid") in listed else cable for cable in others]
    trunks = {str(sorted(zip(t["switches"], t["ports"], strict=True))): t for each in listings for t in each["trunks"]}
    damage = next((listing["damage"] for listing in listings if listing["damage"]), "")
    ours = {cable["host"] for cable in own}
    cables = join(own, links)
    verdict = judge(cables, list(trunks.values()), whole=not damage)
    placed = group_of_hosts(verdict.groups)
    unknown = {name: why for name, why in earlier.get("unknown", {}).items() if name not in seen and name not in placed}
    unknown |= {name: why for name, why in verdict.unjudged.items() if name in ours}
    for name, each in seen.items():
        if each["ports"] and (name not in placed or damage):
            unknown[name] = damage or " ".join(each["causes"]) or "no port of it is seen on a switch"
    groups = [{**group, "hosts": [host for host in group["hosts"] if host in ours]} for group in verdict.groups]
    return {
        "cables": [cable for cable in cables if cable["host"] in ours],
        "groups": [group for group in groups if group["hosts"]],
        "findings": [item for item in verdict.findings if item["host"] in ours or not item["host"]],
        "unknown": unknown,
    }


def _unplugged(cable: Cable) -> Cable:
    return {"host": cable["host"], "port": cable["port"], "rail": cable["rail"], "guid": cable["guid"], "up": True}
