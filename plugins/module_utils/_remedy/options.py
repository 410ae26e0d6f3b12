"""The argument spec that the module accel_evidence and its action plugin share."""

from __future__ import annotations

from typing import Any

from .._repair_files import EVIDENCE

EVIDENCE_OPTIONS: dict[str, dict[str, Any]] = {
    "dest": {"type": "path", "default": EVIDENCE},
    "timeout": {"type": "int", "default": 600},
    "max_size": {"type": "int", "default": 64},
    "root": {"type": "path"},
    "key": {"type": "str", "no_log": False},
    "files": {"type": "dict"},
}
