"""The node modules' argument specs, shared with their action plugins."""

from __future__ import annotations

from typing import Any

_COMMON: dict[str, Any] = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "root": {"type": "path"},
    "service": {"type": "str"},
    "safe": {"type": "bool", "default": False},
    "restart": {"type": "bool", "default": False},
    "recipe": {"type": "dict"},
    "contents": {"type": "list", "elements": "str", "no_log": True},
}
_INTENT = {"intent": {"type": "str"}}
_ENGINE = {"engine": {"type": "str"}}
_VERSION = {"version": {"type": "raw"}}
_INSTALL = {"install": {"type": "bool", "default": True}}

SPECS: dict[str, dict[str, Any]] = {
    "accel_apply": {
        **_COMMON,
        **_INTENT,
        **_ENGINE,
        **_VERSION,
        "rollback": {"type": "bool", "default": False},
        "kernel": {"type": "str"},
        "offers": {"type": "bool", "default": False},
        "slurm_only": {"type": "bool", "default": False},
    },
    "accel_driver": {**_COMMON, **_VERSION},
    "accel_gpu": {
        **_COMMON,
        **{name: {"type": "raw"} for name in ("power_limit", "clocks", "ecc", "mig")},
        "compute_mode": {"type": "str"},
    },
    "accel_rails": {
        **_COMMON,
        "rails": {"type": "raw"},
        "rail_host": {"type": "raw"},
        "rail_addresses": {"type": "raw"},
        "prove": {"type": "bool", "default": False},
    },
    "accel_rdma": {**_COMMON, **_ENGINE, **_VERSION, "stack": {"type": "str"}},
    "accel_runtime": {**_COMMON, **_ENGINE, **_VERSION, **_INSTALL},
    "accel_tuning": {**_COMMON, **_INTENT, **_ENGINE, **_INSTALL},
}
