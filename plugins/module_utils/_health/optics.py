"""Judge a port's bit errors and its transceiver by `mlxlink -m -c --json`, or by mstlink, its open twin."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator

from .._host import Output
from .findings import CABLE, DEGRADED, NOTE, Finding, finding, unanswered, unreadable

PROGRAMS = ("mlxlink", "mstlink")
_COMMAND = "mlxlink -m -c --json"
_NUMBER = r"-?[0-9]{1,9}(?:\.[0-9]{1,9})?"
_RANGED = re.compile(rf"({_NUMBER}(?:,{_NUMBER})*) \[({_NUMBER})\.\.({_NUMBER})\]")
_RATE = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?(E-?[0-9]{1,3})?")
_MEASURES = ("Temperature [C]", "Voltage [mV]", "Rx Power Current [dBm]", "Tx Power Current [dBm]")
_FLAGS = ("Module FW Fault", "DataPath FW Fault", "Rx LOS [per lane]", "Tx LOS [per lane]", "Tx Fault [per lane]")
# DeepOps fails an effective rate whose exponent is above -9. Raw errors are normal, since the FEC mends them, and
# OCI heeds the tool's complaint about the signal only from this raw rate on.
_WORST_EFFECTIVE, _WORST_RAW = 1e-8, 1e-7
_CLEAN = "Clean and reseat both ends of the cable. If that does not help, replace it or its transceivers."


def command(program: str, device: str) -> list[str]:
    return [program, "-d", device, "-m", "-c", "--json"]


def read_optics(port: str, output: Output) -> tuple[dict[str, Any], list[Finding]]:
    """What the tool says of one port's link and module, and the findings on them."""
    if output.rc is None:
        return {}, [{**unanswered(_COMMAND, output), "device": port}]
    try:
        report = json.loads(output.out[output.out.index("{") :])
        if report["status"]["code"] != 0:
            return {}, [unreadable(_COMMAND, str(report["status"]["message"]), port)]
        fields = {key: _text(value) for part in report["result"]["output"].values() for key, value in part.items()}
        state = fields["State"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}, [unreadable(_COMMAND, f"Not a whole report. It ends: {(output.out or output.err)[-200:]}", port)]
    reading = {
        "state": state,
        "speed": fields.get("Speed"),
        "width": fields.get("Width"),
        "raw_ber": _rate(fields.get("Raw Physical BER")),
        "effective_ber": _rate(fields.get("Effective Physical BER")),
        "serial": None if fields.get("Vendor Serial Number") == "N/A" else fields.get("Vendor Serial Number"),
    }
    return reading, [*_link(port, fields), *_module(port, fields)]


def _link(port: str, fields: dict[str, str]) -> Iterator[Finding]:
    if fields["State"] != "Active":
        evidence = f"State: {fields['State']}; Physical state: {fields.get('Physical state')}"
        yield finding("optics", DEGRADED, f"The link of {port} is not active", evidence, CABLE, port)
        return
    effective, raw = _rate(fields.get("Effective Physical BER")), _rate(fields.get("Raw Physical BER"))
    advice = fields.get("Recommendation", "N/A")
    rates = f"effective BER: {fields.get('Effective Physical BER')}; raw BER: {fields.get('Raw Physical BER')}"
    if effective is None:
        yield unreadable(_COMMAND, f"The bit errors are not known. {rates}", port)
    elif effective >= _WORST_EFFECTIVE or ("Bad signal integrity" in advice and (raw or 0) > _WORST_RAW):
        yield finding("bit-errors", DEGRADED, f"{port} has too many bit errors", rates, _CLEAN, port)
    if not re.match("No issue was observed|Bad signal integrity|N/A", advice):
        yield finding("optics", DEGRADED, f"The card complains of the link of {port}", advice, CABLE, port)


def _module(port: str, fields: dict[str, str]) -> Iterator[Finding]:
    wrong = [f"{name}: {fields[name]}" for name in _FLAGS if "1" in fields.get(name, "").split(",")]
    unknown = []
    for name in _MEASURES:
        if not (match := _RANGED.fullmatch(fields.get(name, ""))):
            unknown.append(name)
        elif not all(float(match[2]) <= float(lane) <= float(match[3]) for lane in match[1].split(",")):
            wrong.append(f"{name}: {match[0]}")
    if wrong:
        yield finding("optics", DEGRADED, f"The transceiver of {port} has a fault", "; ".join(wrong), _CLEAN, port)
    elif unknown and "copper" not in fields.get("Cable Type", "").lower():
        action = "None, if the cable has no sensors."
        yield finding("optics", NOTE, f"The transceiver of {port} is unknown", ", ".join(unknown), action, port)


def _text(value: Any) -> str:
    """A field as text. Those of each lane come as a list."""
    return ",".join(map(str, value.get("values", []))) if isinstance(value, dict) else str(value)


def _rate(text: str | None) -> float | None:
    return float(text) if text and _RATE.fullmatch(text) else None
