"""The argument spec that the module accel_health and its action plugin share."""

from __future__ import annotations

OPTIONS = {
    "root": {"type": "path"},
    "nvidia_smi": {"type": "path"},
    "timeout": {"type": "int"},
    "expect": {"type": "dict"},
    "ignore": {"type": "list", "elements": "str"},
    "drift": {"type": "bool", "default": False},
    "offers": {"type": "bool", "default": False},
    "since": {"type": "dict"},
    "keep_counters": {"type": "bool", "default": True},
    "knowledge": {"type": "dict"},
}
