"""Judge error counters by their rise since an earlier reading, and never by their value.

The ports' limits are NVSentinel's defaults. Those of PCIe are our own.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Dict, Iterator, NamedTuple, Sequence

from .._errors import FleetError
from .._facts.network import NET
from .._facts.ports import INFINIBAND
from .._facts.shapes import RdmaLink
from .._host import Host
from .findings import CABLE, DEGRADED, NOTE, Finding, finding, unreadable
from .rdma import Port

# By device, and then by name.
Counts = Dict[str, Dict[str, int]]
_MINUTE, _HOUR = 60, 3600


class _Limit(NamedTuple):
    """A counter may rise by `rise` in each `seconds`, or in all where that is 0. It stops at `full`."""

    rise: int = 0
    seconds: int = 0
    full: int | None = None


_PORT_LIMITS = {
    "counters/link_downed": _Limit(full=255),
    "counters/excessive_buffer_overrun_errors": _Limit(full=15),
    "counters/local_link_integrity_errors": _Limit(full=15),
    "counters/symbol_error": _Limit(120, _HOUR, 65535),
    "counters/link_error_recovery": _Limit(5, _MINUTE, 255),
    "counters/port_rcv_errors": _Limit(10, 1, 65535),
    "counters/port_xmit_discards": _Limit(100, 1, 65535),
    "hw_counters/rnr_nak_retry_err": _Limit(),
    "hw_counters/roce_slow_restart": _Limit(10, 1),
    "hw_counters/local_ack_timeout_err": _Limit(1, 1),
}
_LIMITS = {
    **{path.partition("/")[2]: limit for path, limit in _PORT_LIMITS.items()},
    "carrier_changes": _Limit(2),
    "aer_dev_correctable": _Limit(100, _HOUR),
    "aer_dev_nonfatal": _Limit(),
    "aer_dev_fatal": _Limit(),
}
_SLOT = "Power the node off, and reseat the card and its riser. If the errors return, have them serviced."


def port_counts(host: Host, ports: Sequence[Port], links: Sequence[RdmaLink]) -> tuple[Counts, list[Finding]]:
    """The error counters of each port, but for the management link's, and a finding on each that is garbled."""
    by_name = {f"{link['device']}:{link['port']}": link for link in links}
    counts: Counts = {}
    garbled = []
    for port in ports:
        link = by_name.get(port["name"], RdmaLink())
        device, _colon, number = port["name"].rpartition(":")
        paths = [f"{INFINIBAND}/{device}/ports/{number}/{path}" for path in _PORT_LIMITS]
        paths += [f"{NET}/{link['interface']}/carrier_changes"] if link.get("interface") else []
        values = {} if link.get("management") else {path.rpartition("/")[2]: host.value(path) for path in paths}
        if found := {name: int(value) for name, value in values.items() if value.isascii() and value.isdigit()}:
            counts[port["name"]] = found
        odd = [f"{name}: {text}" for name, text in values.items() if name not in found and text[:3] not in ("", "N/A")]
        garbled += [unreadable("the port's counters", "; ".join(odd), port["name"])] if odd else []
    return counts, garbled


def check_reading(given: Any) -> None:
    """Refuse an option `since` that is no earlier check's `counters`. An empty one stands for no reading."""
    with suppress(LookupError, TypeError, AttributeError):
        numbers = [given["time"], *(n for each in given["counts"].values() for n in each.values())] if given else []
        if all(isinstance(number, (int, float)) for number in numbers) and (not given or "boot_id" in given):
            return
    raise FleetError("since must be the `counters` that an earlier accel_health returned, whole and unchanged.")


def counter_findings(now: Counts, before: Counts, seconds: float) -> Iterator[Finding]:
    """One finding for each device whose counters rose too fast. `before` is of this boot, and `seconds` old."""
    full = []
    for device, counts in now.items():
        risen = []
        for name, count in counts.items():
            limit = _LIMITS[name.split()[0]]
            # No fatal PCIe error is old enough to be forgotten.
            earlier = 0 if name.startswith("aer_dev_fatal") else before.get(device, {}).get(name, count)
            # A counter that has fallen was cleared.
            earlier = earlier if earlier <= count else 0
            allowed = limit.rise * max(1, seconds / limit.seconds) if limit.seconds else limit.rise
            if count - earlier > allowed or earlier < count == limit.full:
                risen.append(f"{name}: {earlier} to {count}")
            elif count == limit.full:
                full.append(f"{device} {name}")
        evidence = "; ".join(risen) + (f", in {seconds:.0f} s" if before.get(device) else "")
        if risen and risen[0].startswith("aer_"):
            yield finding("pcie-errors", DEGRADED, "PCIe errors rise", evidence, _SLOT, device)
        elif risen:
            yield finding("port-errors", DEGRADED, f"The errors of {device} rise", evidence, CABLE, device)
    if full:
        action = "Clear them, as `perfquery -R` does, or a rise can't be seen."
        yield finding("counter-full", NOTE, "Some error counters may be full", ", ".join(full), action)
