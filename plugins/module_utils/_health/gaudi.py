"""Judge Gaudi cards by the driver's own status and by hl-smi."""

from __future__ import annotations

import csv
import re

from .._host import Host, Output
from .findings import FAILED, RESET, UNKNOWN, Finding, finding, unanswered, unreadable
from .readings import Ask, Readings, leading_number, pci_address

HL_SMI = ["hl-smi", "-Q", "index,bus_id,name,temperature.aip", "-f", "csv,noheader"]
_IDENTITIES = ["hl-smi", "-Q", "bus_id,uuid,serial,module_id", "-f", "csv,noheader"]
_COMMAND = " ".join(HL_SMI)


def read(host: Host, addresses: list[str], ask: Ask) -> Readings:
    readings = read_gaudi(host, ask(HL_SMI))
    # A query of its own, since a release that lacks one of these fields must not spoil the check.
    labels = ask(_IDENTITIES) if readings.devices else None
    rows = [[cell.strip() for cell in line.split(",")] for line in labels.out.splitlines()] if labels else []
    known = {pci_address(row[0]): row[1:] for row in rows if len(row) == 4}
    for device in (each for each in readings.devices if each["address"] in known):
        uuid, serial, module = (None if cell == "N/A" else cell for cell in known[device["address"]])
        device.update(uuid=uuid, serial=serial, seat=module and f"module {module}")
    return readings


def read_gaudi(host: Host, output: Output | None) -> Readings:
    """Judge the Gaudi cards. `output` is None where hl-smi is not on the host, as with the operator's driver."""
    readings = Readings(driver=host.value("/sys/module/habanalabs/version") or None)
    folders = [path for path in host.glob("/sys/class/accel/accel*") if re.search(r"/accel[0-9]+$", path)]
    # The neural units of Intel's and AMD's processors are in this class too.
    folders = [folder for folder in folders if host.value(f"{folder}/device/vendor") in ("", "0x1da3")]
    for folder in folders:
        readings.findings += _status(host, f"{folder}/device")
    readings.count = len(folders)
    if output is None:
        return readings
    if not output.ok:
        readings.findings.append(unanswered(_COMMAND, output))
        return readings
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(output.out.splitlines()) if row]
    except csv.Error:
        rows = []
    if not rows or any(len(row) != 4 or leading_number(row[3]) is None for row in rows):
        readings.findings.append(unreadable(_COMMAND, output.out[-300:]))
        return readings
    readings.devices = [
        {"address": pci_address(address), "name": name, "temperature": leading_number(heat)}
        for _unused, address, name, heat in rows
    ]
    if len(rows) < len(folders) and not readings.findings:
        readings.findings.append(unreadable(_COMMAND, f"It lists {len(rows)} of the driver's {len(folders)} cards."))
    return readings


def _status(host: Host, folder: str) -> list[Finding]:
    status = host.value(f"{folder}/status")
    if status.lower() == "operational":
        return []
    # A card resets after each job, so one reading of that proves nothing either way.
    passing = not status or status.lower().startswith("in ")
    action = "Check again. If it stays so, drain and reboot the node." if passing else RESET
    summary = f"The card's status is {status or 'unreadable'}"
    device = pci_address(host.value(f"{folder}/pci_addr"))
    return [finding("status", UNKNOWN if passing else FAILED, summary, f"{folder}/status: {status}", action, device)]
