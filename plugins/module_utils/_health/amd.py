"""Judge AMD Instinct GPUs by the driver's RAS counters and by rocm-smi."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator

from .._host import Host, Output
from .findings import DEGRADED, FAILED, REPLACE, RESET, Finding, finding, unanswered, unreadable
from .readings import Ask, Readings, leading_number, pci_address

ROCM_SMI = ["rocm-smi", "-a", "--json"]
_COMMAND = " ".join(ROCM_SMI)


def read(host: Host, addresses: list[str], ask: Ask) -> Readings:
    return read_amd(host, addresses, ask(ROCM_SMI))


def read_amd(host: Host, addresses: list[str], output: Output | None) -> Readings:
    """Judge the AMD GPUs. `addresses` are the GPUs that amdgpu is bound to. `output` is None on a host without ROCm."""
    readings = Readings(count=len(addresses)) if output is None else read_rocm_smi(output)
    readings.driver = readings.driver or host.value("/sys/module/amdgpu/version") or None
    for address in addresses:
        readings.findings += _ras(host, address)
    return readings


def read_rocm_smi(output: Output) -> Readings:
    if not output.ok:
        return Readings([unanswered(_COMMAND, output)])
    try:
        # Warnings may stand before the JSON.
        report = json.loads(output.out[output.out.index("{") :])
    except ValueError:
        return Readings([unreadable(_COMMAND, f"Not a whole report. It ends: {output.out[-200:]}")])
    cards = {name: card for name, card in report.items() if name.startswith("card") and isinstance(card, dict)}
    if not cards:
        return Readings([unreadable(_COMMAND, "The report lists no card.")])
    readings = Readings()
    if isinstance(report.get("system"), dict):
        readings.driver = str(report["system"].get("Driver version", "")) or None
    gpus: dict[str, dict[str, Any]] = {}
    for name, card in cards.items():
        # Releases differ in the letter case of their keys, and models in their sensors.
        fields = {key.lower(): str(value) for key, value in card.items() if value != "N/A"}
        sensors = [leading_number(value) for key, value in fields.items() if key.startswith("temperature")]
        heat = max((value for value in sensors if value is not None), default=None)
        address = pci_address(fields.get("pci bus", name))
        # Each further partition of a GPU is listed as a card: another function of it, or one without a device.
        place = address.partition(".")[0]
        if place in gpus or (gpus and heat is None and not fields.keys() & {"pci bus", "device id"}):
            continue
        if heat is None:
            readings.findings.append(unreadable(_COMMAND, f"No temperature sensor of {name} answers.", address))
        gpus[place] = {
            "address": address,
            "name": fields.get("card series", ""),
            "temperature": heat,
            "firmware": fields.get("vbios version"),
            "uuid": fields.get("unique id"),
            "serial": fields.get("serial number"),
        }
    readings.devices, readings.count = list(gpus.values()), len(gpus)
    return readings


def _ras(host: Host, address: str) -> Iterator[Finding]:
    folder = f"/sys/bus/pci/devices/{address}/ras"
    for path in host.glob(f"{folder}/*_err_count"):
        text = host.value(path)
        match = re.search(r"^ue: ([0-9]{1,20})$", text, re.MULTILINE)
        if not match:
            yield unreadable(f"cat {path}", text, address)
        elif int(match[1]):
            yield finding("ecc", FAILED, f"{match[1]} uncorrectable errors", f"{path}: {match[0]}", RESET, address)
    pages = host.value(f"{folder}/gpu_vram_bad_pages")
    if match := re.search(r"^.*: F$", pages, re.MULTILINE):
        yield finding("remap-failure", FAILED, "A bad page could not be retired", match[0], REPLACE, address)
    if match := re.search(r"^.*: P$", pages, re.MULTILINE):
        yield finding("remap-pending", DEGRADED, "A page retirement is pending", match[0], RESET, address)
