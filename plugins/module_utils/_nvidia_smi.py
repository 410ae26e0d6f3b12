"""The report of `nvidia-smi -q -x`."""

from __future__ import annotations

from xml.etree import ElementTree

_OPEN, _CLOSE = "<nvidia_smi_log>", "</nvidia_smi_log>"


def parse_report(text: str) -> ElementTree.Element | None:
    """None where it is cut short or garbled. Warnings may stand before and after the XML."""
    start, end = text.find(_OPEN), text.rfind(_CLOSE)
    if not 0 <= start < end:
        return None
    try:
        return ElementTree.fromstring(text[start:end] + _CLOSE)
    except (ElementTree.ParseError, ValueError):
        return None
