"""Judge the tests of a node's single parts: the diagnostic of its accelerators, and the bandwidth of each NIC."""

from __future__ import annotations

import base64
import re
import zlib
from typing import Any

from ...module_utils._diag.dcgm import read_dcgm
from ...module_utils._diag.verdict import Diagnosis, unknown
from ...module_utils._health.findings import DEGRADED, UNKNOWN, Finding, finding
from ...module_utils._host import MAX_BYTES, Output
from .results import perftest_gbps
from .trials import Outcome

# What the scripts of suites.yml print.
_PACKED = re.compile(r"^report (\S+)\nexit ([0-9]{1,3})$", re.MULTILINE)
_NIC = re.compile(r"^## (\S+) ([0-9]{1,5}(?:\.[0-9]+)?) (host|GPU)\n", re.MULTILINE)
_AGAIN = "Mend what the evidence names, and validate again."


def diagnosis_of(outcome: Outcome, active: bool, devices: int = 0) -> Diagnosis:
    """The diagnosis in a trial's outcome.

    Over SSH the host has judged it. A Job hands DCGM's report over, packed to fit its termination message.
    """
    if outcome.diagnosis:
        return outcome.diagnosis
    try:
        if packed := _PACKED.search(outcome.output):
            text = zlib.decompressobj(wbits=31).decompress(base64.b64decode(packed[1]), MAX_BYTES)
            output = Output(int(packed[2]), text.decode("utf-8", "replace"), "")
            return read_dcgm(output, [f"GPU {index}" for index in range(devices)], active)
    except (ValueError, zlib.error):
        pass
    return unknown(finding("diag", UNKNOWN, "The diagnostic gave no result", outcome.output[-400:], _AGAIN))


def nic_results(outcome: Outcome, keep: float, mark: str) -> tuple[dict[str, dict[str, Any]], list[Finding]]:
    """Each NIC's figures by its port, and the findings. It must reach the share `keep` of its port's rate."""
    pieces = _NIC.split(outcome.output)
    nics, found = {}, []
    for port, rate, memory, text in zip(*(pieces[start::4] for start in range(1, 5)), strict=True):
        gbps = perftest_gbps(text)
        nics[port] = {"gbps": gbps, "rate": float(rate), "memory": memory}
        if gbps is None:
            found.append(finding("nic", UNKNOWN, f"The test of {port} gave no result", text[-400:], _AGAIN, port))
        elif gbps < float(rate) * keep:
            evidence = f"{gbps:.1f} Gb/s{mark} from {memory} memory, on a port of {rate} Gb/s"
            action = "Check the card's slot, its firmware, ACS and the IOMMU. If they are as its peers', replace it."
            found.append(finding("nic", DEGRADED, f"{port} is slower than its line rate", evidence, action, port))
    if not outcome.passed:
        found.append(finding("nic", UNKNOWN, "The test of the NICs did not finish", outcome.output[-400:], _AGAIN))
    return nics, found
