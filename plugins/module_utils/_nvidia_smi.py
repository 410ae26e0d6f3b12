"""Find nvidia-smi, and parse the report of `nvidia-smi -q -x`."""

from __future__ import annotations

from xml.etree import ElementTree

from ._host import Host

_OPEN, _CLOSE = "<nvidia_smi_log>", "</nvidia_smi_log>"
# The GPU Operator's driver container shows its files here.
_OPERATOR_ROOT = "/run/nvidia/driver"
IN_OPERATOR = ["chroot", _OPERATOR_ROOT, "nvidia-smi"]


def parse_report(text: str) -> ElementTree.Element | None:
    """Parse the XML report. None where it is cut short or garbled. Warnings may stand before and after the XML."""
    start, end = text.find(_OPEN), text.rfind(_CLOSE)
    if not 0 <= start < end:
        return None
    try:
        return ElementTree.fromstring(text[start:end] + _CLOSE)
    except (ElementTree.ParseError, ValueError):
        return None


def find_program(host: Host) -> list[str] | None:
    """The command that runs the host's nvidia-smi, or else that of the GPU Operator's driver container."""
    if host.which("nvidia-smi"):
        return ["nvidia-smi"]
    return IN_OPERATOR if host.which(f"{_OPERATOR_ROOT}/usr/bin/nvidia-smi") else None
