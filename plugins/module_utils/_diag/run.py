"""Run the vendor's diagnostic on a machine's accelerators, under a deadline of our own."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from .._facts import ownership
from .._facts.shapes import Facts
from .._hardware.vendors import VENDORS
from .._health.nvidia import read_nvidia
from .._host import Host
from . import dcgm
from .rvs import read_rvs
from .verdict import PASSED, Diagnosis, diagnosis, untested

# Seconds by level. DCGM's own estimates are seconds, 2 minutes, 15 minutes and "longer", and it has no limit itself.
DEADLINES = {1: 300, 2: 900, 3: 3600, 4: 6 * 3600}
# On SIGTERM dcgmi asks the host engine to stop the test, and waits 25 s for that.
GRACE = 30
_SOAK_LEVEL = 3


@dataclass(frozen=True)
class DiagRequest:
    """Which diagnostic to run, and how. With `soak`, the stress test alone runs for that many seconds."""

    level: int = 2
    soak: int = 0
    timeout: int | None = None
    dcgmi: str | None = None
    parameters: list[str] = field(default_factory=list)

    @property
    def deadline(self) -> int:
        return self.timeout or (self.soak + DEADLINES[2] if self.soak else DEADLINES[self.level])


def diagnose(host: Host, facts: Facts, request: DiagRequest) -> Diagnosis:
    own = ownership.own_devices(facts)["accelerators"]
    vendor = "nvidia" if request.dcgmi else own[0]["vendor"] if own else None
    if vendor is None:
        return untested("The host has no accelerator of its own.", "None.")
    bound = sorted(gpu["address"] for gpu in own if gpu["driver"] == VENDORS[vendor].module)
    if not bound and not request.dcgmi:
        return untested("No driver has them.", "Run the playbook site, which installs and loads the driver.")
    if vendor == "nvidia":
        return _nvidia(host, bound, request)
    if vendor == "amd":
        return _amd(host, request)
    return untested("No source gives the format of hl_qual, Intel's diagnostic.", "Run hl_qual by hand.")


def nvidia_devices(host: Host) -> list[dict[str, Any]]:
    """The GPUs as nvidia-smi lists them, which is DCGM's order too. Empty where it does not answer."""
    return read_nvidia(host.run(["nvidia-smi", "-q", "-x"], 60)).devices if host.live else []


def _nvidia(host: Host, bound: list[str], request: DiagRequest) -> Diagnosis:
    program = request.dcgmi or (host.which("dcgmi") if host.live else None)
    if not program:
        return untested("dcgmi is not on the path.", "Install DCGM, as accel_dcgm does, or name the program.")
    devices = nvidia_devices(host)
    if any(device["mig"] for device in devices):
        return untested("DCGM's diagnostic does not work in MIG mode.", "Test the node before it is divided.")
    addresses = [device["address"] for device in devices] or bound

    def run(tests: str, parameters: list[str]) -> Diagnosis:
        output = host.run(dcgm.command(program, tests, parameters), request.deadline, grace=GRACE)
        return dcgm.read_dcgm(output, addresses, active=tests != "1")

    if request.soak:
        return run("diagnostic", dcgm.soak_parameters(request.soak) + request.parameters)
    first = run(str(request.level), request.parameters)
    if not dcgm.needs_second_try(first):
        return first
    again = run("nvbandwidth", [each for each in request.parameters if each.startswith("nvbandwidth.")])
    tests = [test for test in first["tests"] if test["name"] != "nvbandwidth"]
    tests += [test for test in again["tests"] if test not in tests]
    found = [item for item in first["findings"] if "test nvbandwidth" not in item["summary"]]
    return diagnosis(tests, found + [item for item in again["findings"] if item not in found], again["status"])


def _amd(host: Host, request: DiagRequest) -> Diagnosis:
    program = (host.which("rvs") or host.which("/opt/rocm/bin/rvs")) if host.live else None
    if not program:
        return untested("rvs is not on the path.", "Install AMD's ROCm Validation Suite.")
    # It has no duration, so a soak repeats it.
    level, end = _SOAK_LEVEL if request.soak else request.level, time.monotonic() + request.soak
    while True:
        result = read_rvs(host.run([program, "-r", str(level)], request.timeout or DEADLINES[level], grace=GRACE))
        if result["status"] != PASSED or time.monotonic() >= end:
            return result
