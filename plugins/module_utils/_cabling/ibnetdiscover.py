"""Read what ibnetdiscover prints: its records, or with -p a line for each port."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from .cables import Cable, Listing, printable

_ID = r'"([SHR])-([0-9a-f]{1,16})"'
_PORT = r"\[([0-9]{1,3})\](?:\[ext [0-9]+\])?(?:\([0-9a-f]+\))?"
_RECORD = re.compile(rf'(?:Switch|Ca|Rt)\s+[0-9]+\s+{_ID}\s*#\s*"(.*)"(?: .*)?')
_LINK = re.compile(rf'{_PORT}\s+{_ID}{_PORT}\s*#[^"]*"(.*)" lid [0-9]+ ([0-9?]{{1,2}}x[A-Z0-9?]{{3,5}})(?: .*)?')
_HEADER = re.compile(r"#|(vendid|devid|sysimgguid|switchguid|caguid|rtguid)=|(Non-)?Chassis|Hostname|DR path|$")
_END = r"(CA|SW|RT)\s+[0-9]+\s+([0-9]{1,3}) 0x([0-9a-f]{16})"
_LINE = re.compile(rf"{_END} +([0-9?]{{1,2}}x) +(\S+)(?: +- {_END} \( '(.*?)' - '(.*)' \)| +([^-\s].*))")
# Gb/s of one lane, as the ports' own rates count them.
_LANES = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
_AGGREGATION = "Aggregation Node"
_UNNAMED = re.compile(r"localhost\b|.*Mellanox Technologies|MT[0-9]+ ConnectX|$")


class _End(NamedTuple):
    is_switch: bool
    guid: str
    port: str
    name: str


def read_listing(text: str) -> Listing:
    """The cables, each named after its adapter's description. A line that can't be read marks it as damaged."""
    listing, near = Listing(), None
    links: dict[tuple[tuple[str, str], ...], tuple[_End, _End, str]] = {}
    times: Counter[tuple[tuple[str, str], ...]] = Counter()
    for line in map(str.strip, text.splitlines()):
        ends = None
        if len(line) > 1000:
            listing.damage = listing.damage or "A line is too long to be of ibnetdiscover."
        elif near and (match := _LINK.fullmatch(line)):
            far = _End(match[2] == "S", match[3].zfill(16), match[4], printable(match[5]))
            ends = near._replace(port=match[1]), far, match[6]
        elif match := _RECORD.fullmatch(line):
            near = _End(match[1] == "S", match[2].zfill(16), "", printable(match[3]))
            listing.switches.update({near.guid: near.name} if near.is_switch else {})
        elif match := _LINE.fullmatch(line):
            name = match[9] if match[6] else match[11].strip("'")
            one = _End(match[1] == "SW", match[3], match[2], printable(name))
            if match[6]:
                ends = one, _End(match[6] == "SW", match[8], match[7], printable(match[10])), match[4] + match[5]
            elif one.is_switch:
                listing.switches[one.guid] = one.name
        elif not _HEADER.match(line):
            listing.damage = listing.damage or f"This line can't be read: {printable(line)}"
        if ends and _AGGREGATION not in ends[0].name + ends[1].name:
            key = tuple(sorted((end.guid, end.port) for end in ends[:2]))
            links.setdefault(key, ends)
            times[key] += 1
    for one, other, link in links.values():
        _add(listing, one, other, link)
    # The tool lists each link from both its ends.
    if once := sum(count == 1 for count in times.values()):
        listing.damage = listing.damage or f"{once} of its links are listed from one end only, so it is cut short."
    _name_hosts(listing.cables)
    return listing


def _add(listing: Listing, one: _End, other: _End, link: str) -> None:
    lanes, _x, speed = link.partition("x")
    gbps = int(lanes) * _LANES[speed] if lanes.isdigit() and speed in _LANES else None
    listing.switches.update({end.guid: end.name for end in (one, other) if end.is_switch})
    if one.is_switch and other.is_switch:
        ids, ports, names = [one.guid, other.guid], [one.port, other.port], [one.name, other.name]
        listing.trunks.append({"switches": ids, "names": names, "ports": ports, "link": link, "gbps": gbps})
    elif one.is_switch or other.is_switch:
        switch, adapter = (one, other) if one.is_switch else (other, one)
        host, _blank, device = adapter.name.partition(" ")
        listing.cables.append(
            {
                "host": "" if _UNNAMED.match(adapter.name) else host,
                "port": f"{device.strip() or adapter.guid}:{adapter.port}",
                "guid": adapter.guid,
                "description": adapter.name,
                "switch": switch.guid,
                "switch_name": switch.name,
                "switch_port": switch.port,
                "link": link,
                "gbps": gbps,
            }
        )


def _name_hosts(cables: list[Cable]) -> None:
    """Forget a name that several machines have, such as an image's default."""
    counts = Counter((cable["host"], cable["port"]) for cable in cables)
    shared = {host for (host, _port), count in counts.items() if count > 1}
    for cable in cables:
        if cable["host"] in shared:
            cable["host"] = ""
