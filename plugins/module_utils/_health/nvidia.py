"""Judge the output of `nvidia-smi -q -x`."""

from __future__ import annotations

import re
from typing import Any, Iterator
from xml.etree import ElementTree

from .._host import Output
from .._nvidia_smi import parse_report
from .findings import DEGRADED, FAILED, NOTE, REPLACE, RESEAT, RESET, Finding, finding, unanswered, unreadable
from .readings import Readings, leading_number, pci_address

_COMMAND = "nvidia-smi -q -x"
_NEUTRAL = {"n/a", "not supported", "requested functionality has been deprecated"}
_QUERY_ERROR = re.compile(r"unknown error|insufficient permissions|timeout|^err!|^error$", re.IGNORECASE)
_NO_HANDLE = re.compile(r"Unable to determine the device handle for GPU.*: Unknown Error")
_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)
_COOLING = "Check the node's fans, airflow and inlet temperature."
_POWER = "Check the node's power supplies, power cables and cooling."
_FABRIC = "Check that Fabric Manager (or IMEX) runs at the driver's version, read its log, then drain and reboot."

# What is wrong when a field has its bad value: (path, check, severity, summary, action).
_YES_IS_BAD = (
    ("remapped_rows/remapped_row_failure", "remap-failure", FAILED, "Row remapping failed", REPLACE),
    ("remapped_rows/remapped_row_pending", "remap-pending", DEGRADED, "A row remap is pending", RESET),
    ("retired_pages/pending_retirement", "remap-pending", DEGRADED, "A page retirement is pending", RESET),
    ("ecc_errors/channel_repair_pending", "remap-pending", DEGRADED, "A channel repair is pending", RESET),
    ("ecc_errors/tpc_repair_pending", "remap-pending", DEGRADED, "A TPC repair is pending", RESET),
    ("ecc_errors/unrepairable_memory", "ecc", FAILED, "Memory can't be repaired", REPLACE),
    ("ecc_errors/aggregate/sram_threshold_exceeded", "ecc", FAILED, "SRAM errors passed their threshold", REPLACE),
    ("gpu_reset_status/reset_required", "recovery", FAILED, "The GPU needs a reset", RESET),
    ("gpu_reset_status/drain_and_reset_recommended", "recovery", FAILED, "The driver advises a reset", RESET),
)
_TRUE_IS_BAD = (
    ("fabric/health/route_unhealthy", "fabric", FAILED, "An NVLink route is unhealthy", _FABRIC),
    ("fabric/health/route_recovery_in_progress", "fabric", DEGRADED, "An NVLink route is recovering", _FABRIC),
)
# The specific reasons come first, since hw_slowdown is set with each of them. An idle or power-capped GPU is sound.
_THROTTLES = (
    ("hw_thermal_slowdown", "heat", _COOLING),
    ("sw_thermal_slowdown", "heat", _COOLING),
    ("hw_power_brake_slowdown", "the power brake", _POWER),
    ("hw_slowdown", "the hardware", _POWER),
)
_UNCORRECTABLE = (
    "dram_uncorrectable",
    "sram_uncorrectable",
    "sram_uncorrectable_parity",
    "sram_uncorrectable_secded",
    "double_bit/total",
)


def read_nvidia(output: Output) -> Readings:
    readings = Readings(findings=list(_complaints(output)))
    root = parse_report(output.out)
    if root is None:
        if not output.ok:
            readings.findings.append(unanswered(_COMMAND, output))
        else:
            readings.findings.append(unreadable(_COMMAND, f"Not a whole report. It ends: {output.out[-200:]}"))
        return readings
    gpus = [_Gpu(element) for element in root.findall("gpu")]
    for gpu in gpus:
        readings.findings += gpu.judge()
        readings.devices.append(gpu.describe())
    attached = leading_number(root.findtext("attached_gpus"))
    if attached is None or (attached and not gpus):
        readings.findings.append(unreadable(_COMMAND, "The report lacks its GPUs or their number."))
    else:
        readings.count = int(attached)
    if not output.ok and all(item["severity"] == NOTE for item in readings.findings):
        readings.findings.append(unanswered(_COMMAND, Output(output.rc, "", output.err)))
    readings.driver = root.findtext("driver_version")
    return readings


def _complaints(output: Output) -> Iterator[Finding]:
    """What nvidia-smi says in plain words, beside or in place of its report."""
    for line in f"{output.out}\n{output.err}".splitlines():
        if line.lstrip().startswith("<"):
            continue
        if "Driver/library version mismatch" in line:
            action = "Drain and reboot the node, so that it loads the installed driver."
            yield finding("version-skew", FAILED, "The loaded driver and its libraries differ", line, action)
        elif "infoROM is corrupted" in line:
            device = pci_address(line.split()[-1])
            yield finding("inforom", DEGRADED, "The infoROM is corrupted", line, RESET, device)
        elif "GPU is lost" in line or _NO_HANDLE.search(line):
            named = _ADDRESS.search(line)
            yield finding("lost", FAILED, "A GPU is lost", line, RESEAT, pci_address(named[0]) if named else "")


class _Gpu:
    """One GPU's fields. A value that is neither neutral nor understood lands in `errors`."""

    def __init__(self, element: ElementTree.Element) -> None:
        self.element = element
        self.address = pci_address(element.get("id", ""))
        self.errors: list[str] = []

    def describe(self) -> dict[str, Any]:
        return {
            "address": self.address,
            "name": self.text("product_name") or "",
            "temperature": leading_number(self.text("temperature/gpu_temp")),
            "firmware": self.text("vbios_version"),
            "mig": self.text("mig_mode/current_mig") == "Enabled",
            "uuid": self.label("uuid"),
            "serial": self.label("serial"),
            "seat": self.seat(),
            "link_width": self.width("current"),
            "max_link_width": self.width("max"),
        }

    def seat(self) -> str | None:
        """Its place on the board, which is not its index. Drivers before 570 have the second tag."""
        module = self.label("platformInfo/module_id") or self.label("gpu_module_id")
        places = {"slot": self.label("platformInfo/slot_number"), "module": module}
        return ", ".join(f"{word} {number}" for word, number in places.items() if number) or None

    def width(self, which: str) -> float | None:
        return leading_number((self.label(f"pci/pci_gpu_link_info/link_widths/{which}_link_width") or "").rstrip("x"))

    def label(self, path: str) -> str | None:
        """A field that only describes the GPU, so that lacking it is no error."""
        value = self.element.findtext(path, "").strip()
        unknown = value.lower() in _NEUTRAL or value.lower().startswith("gpu ") or _QUERY_ERROR.match(value)
        return None if unknown else value or None

    def judge(self) -> list[Finding]:
        values = [(field.tag, (field.text or "").strip()) for field in self.element.iter()]
        for tag, value in values:
            if value.lower() == "gpu is lost":
                return [self.found("lost", FAILED, "The GPU is lost", f"{tag}: {value}", RESEAT)]
            if value.lower() == "gpu requires reset":
                return [self.found("recovery", FAILED, "The GPU needs a reset", f"{tag}: {value}", RESET)]
        # Sound GPUs deny some readings, so outside the fields that are judged only this error counts.
        self.errors = [f"{tag}: {value}" for tag, value in values if value.lower() == "unknown error"]
        self.errors += [f"{tag} is missing" for tag in ("product_name", "ecc_errors") if self.element.find(tag) is None]
        found = [*self.flags(), *self.memory(), *self.throttling(), *self.fabric(), *self.licence()]
        recovery = self.text("gpu_recovery_action")
        if recovery and recovery != "None":
            evidence = f"gpu_recovery_action: {recovery}"
            found.append(self.found("recovery", FAILED, f"The driver asks for recovery: {recovery}", evidence, RESET))
        if self.errors:
            found.append(unreadable(_COMMAND, "; ".join(dict.fromkeys(self.errors)), self.address))
        return found

    def flags(self) -> Iterator[Finding]:
        for bad, good, rules in (("Yes", "No", _YES_IS_BAD), ("True", "False", _TRUE_IS_BAD)):
            for path, check, severity, summary, action in rules:
                if self.is_set(path, bad, good):
                    yield self.found(check, severity, summary, f"{path}: {bad}", action)

    def memory(self) -> Iterator[Finding]:
        recent, ever = (
            sum(self.count(f"ecc_errors/{span}/{kind}") for kind in _UNCORRECTABLE)
            for span in ("volatile", "aggregate")
        )
        rows = self.count("remapped_rows/remapped_row_unc")
        evidence = f"uncorrectable: {recent} since the driver loaded, {ever} ever; rows remapped for them: {rows}"
        if recent:
            yield self.found("ecc", FAILED, f"{recent} uncorrectable memory errors", evidence, RESET)
        elif ever or rows:
            action = "None now. Replace the GPU if the counts keep rising."
            yield self.found("ecc-history", NOTE, "Memory errors in the past", evidence, action)

    def throttling(self) -> Iterator[Finding]:
        for reason, cause, action in _THROTTLES:
            for word in ("event", "throttle"):
                tag = f"clocks_{word}_reason_{reason}"
                if self.is_set(f"clocks_{word}_reasons/{tag}", "Active", "Not Active"):
                    evidence = f"{tag}: Active, at {self.text('temperature/gpu_temp') or 'an unknown temperature'}"
                    yield self.found("throttling", DEGRADED, f"Clocks are slowed by {cause}", evidence, action)
                    return

    def fabric(self) -> Iterator[Finding]:
        for path, good, severity in (
            ("state", "Completed", FAILED),
            ("status", "Success", FAILED),
            ("health/summary", "Healthy", FAILED),
            ("health/incorrect_configuration", "None", FAILED),
            ("health/bandwidth", "Full", DEGRADED),
        ):
            value = self.text(f"fabric/{path}")
            if value and value != good:
                summary = f"NVLink fabric {path.rpartition('/')[2].replace('_', ' ')}: {value}"
                severity = DEGRADED if value == "Limited Capacity" else severity
                yield self.found("fabric", severity, summary, f"fabric/{path}: {value}, not {good}", _FABRIC)
                return

    def licence(self) -> Iterator[Finding]:
        status = self.text(".//license_status")
        guest = self.text("gpu_virtualization_mode/virtualization_mode") == "VGPU"
        if guest and status is None:
            self.errors.append("a vGPU guest has no license_status")
        elif guest and not str(status).startswith("Licensed"):
            action = "Check the client token, the licence server and the nvidia-gridd service."
            yield self.found("licence", FAILED, "The vGPU is not licensed", f"license_status: {status}", action)

    def text(self, path: str) -> str | None:
        """A field's value, or None if this GPU or driver does not have the field or its query failed."""
        value = self.element.findtext(path, "n/a").strip()
        if not value or _QUERY_ERROR.match(value):
            self.errors.append(f"{path.split('/')[-1]}: {value}")
            return None
        return None if value.lower() in _NEUTRAL else value

    def is_set(self, path: str, bad: str, good: str) -> bool:
        value = self.text(path)
        if value not in (None, bad, good):
            self.errors.append(f"{path.split('/')[-1]}: {value}")
        return value == bad

    def count(self, path: str) -> int:
        value = self.text(path)
        if value is None:
            return 0
        if not re.fullmatch("[0-9]{1,20}", value):
            self.errors.append(f"{path.split('/')[-1]}: {value}")
            return 0
        return int(value)

    def found(self, check: str, severity: str, summary: str, evidence: str, action: str) -> Finding:
        return finding(check, severity, summary, evidence, action, self.address)
